import { type Contender, startDrover, startLangGraph, startPlainLoop } from "./contenders.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

/** Drover with its log, sandbox and API, against the plain loop, which has none, and LangGraph.js, which has no sandbox. */
export async function benchSteps(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  await using plain = await startPlainLoop(model.url);
  await using whole = await startLangGraph(model.url, "checkpoints.sqlite", "whole");
  await using deltas = await startLangGraph(model.url, "checkpoints.sqlite", "deltas");

  /** They take turns, so that a slow spell of the machine falls on all. LangGraph.js counts with its better setting. */
  async function compare(label: string, rounds: number, measure: (contender: Contender) => Promise<number>) {
    const times = new Map([drover, plain, whole, deltas].map((contender) => [contender, [] as number[]]));
    for (let round = 0; round < rounds; round++)
      for (const [contender, own] of times) own.push(await measure(contender));
    const [ours = 0, loop = 0, ...graphs] = times.values().map(median);
    const graph = Math.min(...graphs);
    if (label) row(label, ours, loop, ours / loop, graph, ours / graph);
  }

  function msPerStep(steps: number, sessions = 1) {
    let requests = 0;
    const id = model.add((body) => {
      requests++;
      const step = count(body, '"tool_result"');
      return step < steps ? { call: { name: "bash", input: { command: `echo ${step} >> n; /bin/echo ${step}` } } } : {};
    });
    return async (contender: Contender) => {
      requests = 0;
      const ms = await timed(await contender.prepare(id, sessions));
      if (requests !== sessions * (steps + 1)) throw new Error(`A round made ${requests} requests.`);
      return ms / steps / sessions;
    };
  }

  heading("Steps, ms", "Drover", "plain loop", "ratio", "LangGraph.js", "ratio");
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
  await compare("", 100, firstRequest);
  await compare("Message to first model request", 100, firstRequest);
  row("Sandboxes started by those 200 sessions", drover.sandboxCount());

  await compare("", 3, msPerStep(200));
  await compare("A step of 20", 31, msPerStep(20));
  await compare("A step of 200", 5, msPerStep(200));
  await compare("50 sessions of 20 steps at once, for each step", 5, msPerStep(20, 50));

  const { server, hand } = drover.memory();
  const [loop = 0, ...graphs] = [plain, whole, deltas].map((contender) => contender.memory().loop ?? 0);
  const graph = Math.min(...graphs);
  row("Memory after all that, MB", server + hand, loop, (server + hand) / loop, graph, (server + hand) / graph);
  row("  of which the hand", hand);
}
