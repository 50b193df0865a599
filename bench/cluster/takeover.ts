import { until } from "../../scripts/cluster/launch.ts";
import { driving } from "../contenders.ts";
import type { BenchModel } from "../model.ts";
import { heading, median, row } from "../report.ts";
import { startStage } from "./stage.ts";

const [sessions, rounds] = [20, 5];

/** From the signal to a brain until the other has asked the model again, for the last of its sessions. */
export async function benchTakeover(model: BenchModel): Promise<void> {
  await using stage = await startStage(model);
  const { nodes } = stage;
  const drover = driving(stage.clientOf(await nodes.addServer(["--role", "api"])));
  let owner = await nodes.addServer(["--role", "brain"]);
  let spare = await nodes.addServer(["--role", "brain"]);
  await spare.stop();

  async function takeover(signal: NodeJS.Signals): Promise<number> {
    const asked: number[] = [];
    // The first request of each session is still open when the signal comes.
    const id = model.add(() => ({ afterMs: asked.push(performance.now()) <= sessions ? 60_000 : 0 }));
    const turns = (await drover.prepare(id, sessions))();
    await until(() => asked.length === sessions);
    await spare.start();
    const signalled = performance.now();
    await Promise.all([owner.stop(signal), turns]);
    [owner, spare] = [spare, owner];
    return Math.max(...asked) - signalled;
  }

  heading(`Another node carries on, ${sessions} turns`, "median", `worst of ${rounds}`);
  for (const [label, signal] of [
    ["After kill -9, s", "SIGKILL"],
    ["After a drain begins, s", "SIGTERM"],
  ] as const) {
    const times: number[] = [];
    while (times.length < rounds) times.push((await takeover(signal)) / 1000);
    row(label, median(times), Math.max(...times));
  }
}
