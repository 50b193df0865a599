import assert from "node:assert";
import { readdirSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { until } from "../../test/support/processes.ts";
import { startDrover } from "../contenders.ts";
import { type BenchModel, count } from "../model.ts";
import { heading, percentile, row, timed } from "../report.ts";
import { cpuMs, createMany, forEach, requireFinished, send, sizeOr, untilNoTurns } from "./crowd.ts";

const steps = 15;
const modelMs = 10_000;
const patienceMs = 900_000;
/** Each differs, or the turn would be stopped as a loop. */
const stepOf = (n: number) => ({
  call: { name: "bash", input: { command: `echo ${n} >> steps.txt; /bin/echo ${n}` } },
});

/** What the runtime adds to a step, from a reply leaving the model to that session's next request arriving there. */
export async function benchSandboxed(model: BenchModel): Promise<void> {
  const sessions = sizeOr(2000);
  await using drover = await startDrover(model.url, { turns: { running_max: sessions } });
  await (
    await drover.prepare(
      model.add((body) => (body.includes('"tool_result"') ? {} : stepOf(0))),
      1,
    )
  )();

  const repliedAt = new Map<string, number>();
  /** By step. */
  const added = Array.from({ length: steps }, (): number[] => []);
  const slow = model.add(async (body) => {
    const session = /You are (\w+)\./.exec(body)?.[1] ?? assert.fail("a request names no session");
    const done = count(body, '"tool_result"');
    added[done - 1]?.push(performance.now() - (repliedAt.get(session) ?? Number.NaN));
    await setTimeout(modelMs, undefined, { ref: false });
    repliedAt.set(session, performance.now());
    return done < steps ? stepOf(done) : {};
  });
  const ids = await createMany(drover, sessions, slow);

  const { server, hand } = drover.pids();
  const cpuBefore = [server, hand].map(cpuMs);
  const start = performance.now();
  const startsMs = await timed(() =>
    forEach([...ids.entries()], async ([index, id]) => {
      await setTimeout(Math.max(start + (modelMs * index) / sessions - performance.now(), 0));
      await send(drover, id, `You are ${id}.`);
    }),
  );
  await untilNoTurns(drover, patienceMs);
  const allMs = performance.now() - start;
  const cpu = [server, hand].map((pid, index) => (cpuMs(pid) - (cpuBefore[index] ?? 0)) / (sessions * steps));
  const memory = drover.memory();
  const descriptors = [server, hand].map((pid) => readdirSync(`/proc/${pid}/fd`).length);
  assert.equal(drover.sandboxCount(), sessions + 1);
  const retried = await requireFinished(drover, ids, steps + 1);

  heading(`${sessions} sandboxes: added to a step of 10 s, ms`, "p50", "p95", "p99", "p95, %");
  const kinds = {
    "All steps": added,
    "The first, which starts the sandbox": added.slice(0, 1),
    "The others": added.slice(1),
  };
  for (const [label, some] of Object.entries(kinds)) {
    const at = (share: number) => percentile(some.flat(), share);
    row(label, at(0.5), at(0.95), at(0.99), (100 * at(0.95)) / modelMs);
  }
  row("p95 of each step", ` ${added.map((step) => Math.round(percentile(step, 0.95))).join(" ")}`);
  heading("What that took", "server", "hand");
  row("CPU, ms a step", ...cpu);
  row("Resident memory at the end, MB", memory.server, memory.hand);
  row("Descriptors at the end", ...descriptors);
  row("Model requests made again", retried);
  row(`All begun after, s (${modelMs / 1000} if on time)`, startsMs / 1000);
  row(`All finished after, s (the model's share is ${((steps + 2) * modelMs) / 1000})`, allMs / 1000);

  const removalMs = await timed(async () => {
    await forEach(ids, (session) => drover.client.delete("/v1/sessions/:session", { params: { session } }));
    await until(() => drover.sandboxCount() === 1, patienceMs);
  });
  row("All deleted and their sandboxes removed after, s", removalMs / 1000);
}
