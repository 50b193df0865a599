import { type Contender, startDrover, startPlainLoop } from "./contenders.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

/** What the log, the sandbox and the API add to the plain loop. */
export async function benchSteps(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  await using plain = await startPlainLoop(model.url);

  /** The two take turns, so that a slow spell of the machine falls on both. */
  async function compare(label: string, rounds: number, measure: (contender: Contender) => Promise<number>) {
    const [ours, theirs]: [number[], number[]] = [[], []];
    for (let round = 0; round < rounds; round++) {
      ours.push(await measure(drover));
      theirs.push(await measure(plain));
    }
    if (label) row(label, median(ours), median(theirs), median(ours) / median(theirs));
  }

  const working = (steps: number) =>
    model.add((body) => {
      const step = count(body, '"tool_result"');
      return step < steps ? { call: { name: "bash", input: { command: `echo ${step} >> n; /bin/echo ${step}` } } } : {};
    });
  const msPerStep = (steps: number, sessions = 1) => {
    const id = working(steps);
    return async (contender: Contender) => (await timed(await contender.prepare(id, sessions))) / steps / sessions;
  };

  heading("Steps", "Drover", "plain loop", "ratio");
  let arrived = 0;
  const silent = model.add(() => {
    arrived = performance.now();
    return {};
  });
  const firstRequest = async (contender: Contender) => {
    const turn = await contender.prepare(silent, 1);
    const sent = performance.now();
    await turn();
    return arrived - sent;
  };
  await compare("", 50, firstRequest);
  await compare("Message to first model request, ms", 100, firstRequest);
  row("Sandboxes started by those 150 sessions", drover.sandboxCount());

  await compare("", 3, msPerStep(200));
  await compare("A step of 20, sandbox start included, ms", 31, msPerStep(20));
  await compare("A step of 200, ms", 5, msPerStep(200));
  const crowd = msPerStep(20, 50);
  await compare("Steps a second, 50 sessions at once", 3, async (contender) => 1000 / (await crowd(contender)));

  const [{ server, hand }, { loop = 0 }] = [drover.memory(), plain.memory()];
  row("Memory after all that, server and hand, MB", server + hand, loop, (server + hand) / loop);
  row("  of which the hand", hand);
}
