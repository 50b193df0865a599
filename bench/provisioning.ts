import { startDrover } from "./contenders.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, percentile, row } from "./report.ts";

const rounds = 20;
const emptyArchive = new Blob([new Uint8Array(1024)]);

/** What it saves to prepare a sandbox at its first call. The other order is had by moving files in before the message. */
export async function benchProvisioning(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  let arrived = 0;
  const id = model.add((body) => {
    if (count(body, '"tool_result"') > 0) return {};
    arrived = performance.now();
    return { call: { name: "bash", input: { command: "test -e prepared" } } };
  });

  let environments = 0;
  async function firstRequest(provisionsFirst: boolean): Promise<number> {
    // Each is new, so that no build is found in the cache.
    const name = `slow-${environments++}`;
    const body = { name, drover: { setup_script: `sleep 2; echo ${name} >prepared` } };
    const environment = await drover.client.post("/v1/environments", { body });
    const session = await drover.create(`anthropic/${id}`, {}, environment.id);
    const turn = await drover.ready(session);
    const start = performance.now();
    if (provisionsFirst)
      await drover.client.fetch("PUT", "/drover/v1/sessions/:session/workspace", {
        params: { session },
        body: new Blob([emptyArchive]),
      });
    if (!(await turn())) throw new Error("A session failed.");
    return arrived - start;
  }

  const warmUp = model.add(() => ({}));
  for (let round = 0; round < 100; round++) await (await drover.prepare(warmUp, 1))();
  const [ours, other]: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    ours.push(await firstRequest(false));
    other.push(await firstRequest(true));
  }
  heading("To the first request, with 2 s of set-up, ms", "Drover", "sandbox first", "less, %");
  for (const share of [0.5, 0.95]) {
    const [late, early] = [percentile(ours, share), percentile(other, share)];
    row(`p${share * 100}`, late, early, 100 * (1 - late / early));
  }
}
