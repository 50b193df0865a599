import { expect, test } from "vitest";
import { ok, trail } from "../audit/support.ts";
import { until } from "../support/processes.ts";
import { sharedRig, toolset } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { coordinator, member, start, threadsOf, wait } from "./support.ts";

const rig = sharedRig();

test("the audit trail and the overview count each thread's work, though their steps overlap", async () => {
  const meeting = bash("echo >> here; until [ $(wc -l < here) = 3 ]; do sleep 0.02; done");
  const worker = await member(rig, "worker", steps(meeting), { tools: [toolset] });
  const session = await coordinator(rig, steps({ calls: [start("worker"), start("worker"), start("worker"), wait] }), [
    worker,
  ]);
  await session.turn();

  const recorded = async (type) => (await trail(rig, { session_id: session.id })).filter((each) => each.type === type);
  await until(async () => (await recorded("turn.stopped")).length >= 5);
  const commands = (await recorded("call.finished")).filter(({ tool }) => tool === "bash");
  expect(commands.map(({ outcome }) => outcome)).toEqual(Array(3).fill("succeeded"));
  expect((await recorded("call.finished")).filter(({ outcome }) => outcome !== "succeeded")).toEqual([]);
  const [, ...workers] = await threadsOf(session);
  expect((await recorded("thread.created")).map(({ subject, detail }) => [subject, detail.agent_id]).sort()).toEqual(
    workers.map(({ id }) => [id, worker.id]).sort(),
  );
  const { totals, models } = await ok(rig, "GET", "/drover/v1/overview");
  expect(totals).toMatchObject({ model_requests: 8, tool_calls: 3, tool_errors: 0 });
  expect(models.map(({ totals }) => [totals.model_requests, totals.tool_calls]).sort()).toEqual([
    [2, 0],
    [6, 3],
  ]);
});
