import { expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { decide } from "../../src/session/decide.ts";
import { evolve, fold } from "../../src/session/evolve.ts";
import { dueAtOf } from "../../src/session/schedule.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { call } from "../threads/support.ts";
import { grade, modelOf, outcome, plan } from "./support.ts";

/** What would take too long to reach is decided from a real log, with the clock or the count moved on. */

const rig = sharedRig();

function factsDue(state, now = state.at) {
  const due = decide(state, { inbox: [], now, limits: { stepsPerTurn: 50 } });
  return due.flatMap((action) => action.fact ?? []);
}

async function logOf(script, agent: object, event: object) {
  const session = await rig.session(script, { agent: { tools: [], ...agent } });
  await session.exchange([event]);
  return session.log();
}

/** The state just before the first entry of this type. */
function before(log, type: string) {
  const end = log.findIndex(({ fact }) => fact.type === type);
  return fold(log.slice(0, end));
}

const gradedLog = () =>
  logOf(steps(), { drover: { grader_model: modelOf(rig, () => grade("satisfied")).model } }, outcome());

test("outcomeHeartbeatMs: an evaluation says at each heartbeat that it goes on", async () => {
  const log = await gradedLog();
  const asked = log.findLastIndex(({ fact }) => fact.type === "model.requested");
  const state = fold(log.slice(0, asked + 1));
  const beat = log.find(({ fact }) => fact.type === "outcome.ongoing");
  const dueAt = beat.at + limits.outcomeHeartbeatMs;
  expect(dueAtOf(state, state.at)).toBe(dueAt);
  expect([factsDue(state, dueAt - 1), factsDue(state, dueAt)]).toEqual([[], [beat.fact]]);
  const next = evolve(state, { ...beat, seq: state.seq + 1, at: dueAt });
  expect(dueAtOf(next, dueAt)).toBe(dueAt + limits.outcomeHeartbeatMs);
});

test("a session that has had all its threads goes on without grader, planner or advisor", async () => {
  const withNoneLeft = (state) => JSON.stringify(factsDue({ ...state, created: limits.threadsMax }));
  const { model } = modelOf(rig, () => plan());
  const planned = await logOf(steps(), { drover: { planner: { model } } }, userMessage("go"));
  const multiagent = { type: "coordinator", agents: [{ type: "advisor", model: modelOf(rig, steps()).model }] };
  const advised = await logOf(steps(call("advisor")), { multiagent }, userMessage("go"));

  expect(withNoneLeft(before(await gradedLog(), "outcome.evaluating"))).toMatch(/"failed".*No grader can start/);
  expect(withNoneLeft(before(planned, "work_plan.requested"))).toMatch(/work_plan.abandoned.*No planner can start/);
  expect(withNoneLeft(before(advised, "thread.created"))).toMatch(/tool.finished.*thread_count/);
});
