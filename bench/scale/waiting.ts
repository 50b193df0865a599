import { setTimeout } from "node:timers/promises";
import { until } from "../../test/support/processes.ts";
import { startDrover } from "../contenders.ts";
import type { BenchModel } from "../model.ts";
import { heading, row, timed } from "../report.ts";
import { cpuMs, createMany, forEach, requireFinished, send, sizeOr, untilNoTurns } from "./crowd.ts";

const modelMs = 60_000;
const patienceMs = 180_000;
const warmUps = 50;

/** What the server holds for a turn that waits for its model: before the reply's first byte, and in the middle of it. */
export async function benchWaiting(model: BenchModel): Promise<void> {
  const sessions = sizeOr(10_000);
  const runs = [await measure(model, sessions, "silent"), await measure(model, sessions, "streaming")];
  heading(`${sessions} sessions wait for a model`, "silent", "streaming");
  row("All requests open after, s", ...runs.map((run) => run.openMs / 1000));
  row("The server before, MB", ...runs.map((run) => run.before));
  row("The server with all open, MB", ...runs.map((run) => run.open));
  row("Added, KB a session", ...runs.map((run) => ((run.open - run.before) * 1024) / sessions));
  row("The server's CPU, ms a session", ...runs.map((run) => run.cpuMs / sessions));
  row("Model requests made again", ...runs.map((run) => run.retried));
  row("All finished after, s", ...runs.map((run) => run.allMs / 1000));
}

async function measure(model: BenchModel, sessions: number, manner: "silent" | "streaming") {
  await using drover = await startDrover(model.url, { turns: { running_max: sessions } });
  // So that the code which is loaded at the first turn is not counted.
  await (
    await drover.prepare(
      model.add(() => ({})),
      warmUps,
    )
  )();
  const before = drover.memory().server;

  let requests = 0;
  // On a machine that needs more than the model's time to open them all, the first replies wait for the reading.
  const reading = Promise.withResolvers<void>();
  const slow = model.add(async () => {
    requests++;
    const resumed = Promise.all([setTimeout(modelMs, undefined, { ref: false }), reading.promise]);
    return manner === "streaming" ? { resumed } : resumed.then(() => ({}));
  });
  const cpuBefore = cpuMs(drover.pids().server);
  const ids = await createMany(drover, sessions, slow);

  const start = performance.now();
  const openMs = await timed(async () => {
    await forEach(ids, (id) => send(drover, id, "go"));
    await until(() => requests === sessions, patienceMs);
  });
  // The server has yet to read the last replies' beginnings.
  await setTimeout(1000);
  const open = drover.memory().server;
  reading.resolve();
  await untilNoTurns(drover, patienceMs);
  const figures = {
    before,
    open,
    openMs,
    allMs: performance.now() - start,
    cpuMs: cpuMs(drover.pids().server) - cpuBefore,
  };
  return { ...figures, retried: await requireFinished(drover, ids, 1) };
}
