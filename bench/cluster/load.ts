import { setInterval } from "node:timers/promises";
import type { DroverClient } from "../../src/client/index.ts";
import type { BenchModel } from "../model.ts";
import { heading, median, percentile, row } from "../report.ts";
import { type Offered, offer } from "./offer.ts";
import { startStage } from "./stage.ts";

const taskMs = 2000;

/** Two servers, each with these limits on its turns. A task is one model request of 2 s. */
async function startServers(model: BenchModel, turns: object) {
  const stage = await startStage(model, { turns });
  const servers = await Promise.all([stage.nodes.addServer(), stage.nodes.addServer()]).catch(
    async (error: unknown) => {
      await stage[Symbol.asyncDispose]();
      throw error;
    },
  );
  const task = model.add(() => ({ afterMs: taskMs }));
  const send = (perSecond: number, seconds: number, tenant?: string) =>
    offer(
      servers.map((server) => stage.clientOf(server, tenant)),
      task,
      perSecond,
      seconds,
    );
  await send(5, 4);
  return { ...stage, client: stage.clientOf(servers[0]), send };
}

/** How many turns wait, twice a second, until `work` is done. */
async function watchQueue(client: DroverClient, work: Promise<unknown>): Promise<number[]> {
  const depths: number[] = [];
  let isDone = false;
  void work.catch(() => {}).then(() => (isDone = true));
  for await (const _ of setInterval(500)) {
    if (isDone) break;
    depths.push((await client.get("/drover/v1/queues")).turns.waiting);
  }
  return depths;
}

const mean = (values: readonly number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;
const slow = ({ latencies }: Pick<Offered, "latencies">) => percentile(latencies, 0.95);

/** By Little's law, 20 tasks a second of 2 s each need 40 slots. There are 50. */
async function steady(model: BenchModel): Promise<void> {
  await using servers = await startServers(model, { running_max: 25 });
  const offered = servers.send(20, 90);
  const depths = await watchQueue(servers.client, offered);
  const { latencies, refusals } = await offered;
  const ends = (values: number[]) => [values.slice(0, values.length / 3), values.slice(-values.length / 3)];
  const compare = (label: string, values: number[], measure: (part: number[]) => number) => {
    const [first = 0, last = 0] = ends(values).map(measure);
    row(label, first, last, first > 0 ? last / first : "");
  };
  heading("20 tasks a second for 90 s", "first third", "last third", "ratio");
  compare("A task, median, ms", latencies, median);
  compare("A task, p95, ms", latencies, (part) => slow({ latencies: part }));
  compare("Turns that wait, mean", depths, mean);
  compare("Turns that wait, most", depths, (part) => Math.max(...part));
  row("Finished, and refused", latencies.length, refusals.length);
}

/** 20 slots and no queue are a capacity of 10 tasks a second. */
async function overload(model: BenchModel): Promise<void> {
  await using servers = await startServers(model, { running_max: 10, waiting_max: 0 });
  const compare = (label: string, runs: Offered[], measure: (run: Offered) => number) => {
    const [calm = 0, flooded = 0] = runs.map(measure);
    row(label, calm, flooded, flooded / calm);
  };
  const report = (runs: Offered[]) => {
    compare("An admitted task, median, ms", runs, ({ latencies }) => median(latencies));
    compare("An admitted task, p95, ms", runs, slow);
    row("Admitted", ...runs.map(({ latencies }) => latencies.length));
    row("Refused with 429", ...runs.map(({ refusals }) => refusals.length));
  };

  const [within, beyond] = [await servers.send(8, 20), await servers.send(100, 20)];
  heading("A capacity of 10 tasks a second, for 20 s", "8 offered", "100 offered", "ratio");
  report([within, beyond]);
  row("A refusal, median and p95, ms", median(beyond.refusals), percentile(beyond.refusals, 0.95));

  await servers.client.post("/drover/v1/tenants", { body: { id: "quiet", name: "Quiet" } });
  const alone = await servers.send(2, 20, "quiet");
  const [beside] = await Promise.all([servers.send(2, 20, "quiet"), servers.send(100, 20)]);
  heading("A tenant that sends 2 a second", "alone", "beside 100", "ratio");
  report([alone, beside]);
}

export async function benchLoad(model: BenchModel): Promise<void> {
  await steady(model);
  await overload(model);
}
