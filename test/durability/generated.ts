import * as fc from "fast-check";
import { expect } from "vitest";
import { asking, customTool, toolset, userMessage } from "../support/rig.ts";
import type { Scenario } from "./scenario.ts";

/** Sessions drawn from a seed, with all that can go wrong in a turn. */

const calls = {
  bash: ["bash", '{"command":"x"}'],
  read: ["read", '{"file_path":"x"}'],
  gated: ["write", '{"file_path":"x","content":""}'],
  custom: ["ask", ""],
  gatedCustom: ["gated", "{}"],
  cut: ["bash", '{"comm'],
  unknown: ["no such.tool", "{}"],
};
const threadCalls = {
  create: ["create_agent", '{"agent":"test","message":"work"}'],
  wait: ["wait_for_agents", "{}"],
  waitForOne: ["wait_for_agents", '{"agents":["test"]}'],
  send: ["send_to_agent", '{"to":"test","message":"more"}'],
  tell: ["send_to_parent", '{"message":"news"}'],
  stop: ["stop_agent", '{"agent":"test"}'],
  task: ["create_task", '{"id":"a","description":"x"}'],
  laterTask: ["create_task", '{"id":"b","description":"x","depends_on":["a"]}'],
  claim: ["claim_task", "{}"],
  complete: ["update_task", '{"id":"a","status":"completed"}'],
};
const allCalls = { ...calls, ...threadCalls };
const spaced = { rules: { limits: [{ per: "session", name: "files", spacing_ms: 5000 }] } };
const configs = [
  { ...asking("write").configs[0], drover: spaced },
  { name: "read", drover: spaced },
];
const tools = [
  { ...toolset, configs },
  customTool("ask"),
  customTool("gated", { permission_policy: { type: "always_ask" } }),
];

const sometimes = (...values) => fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, fc.constantFrom(...values));
const plans = fc.record({
  turns: fc.integer({ min: 1, max: 2 }),
  handDies: fc.boolean(),
  hasFallback: fc.boolean(),
  answers: fc.array(fc.constantFrom("allow", "allow", "deny", "interrupt"), { maxLength: 6 }),
  replies: fc.array(
    fc.record({
      calls: fc.array(fc.constantFrom("bash", "bash", ...Object.keys(calls)), { maxLength: 4 }),
      error: sometimes("overloaded", "empty_reply", "rejected", "context_overflow"),
      duringRequest: sometimes("message", "interrupt"),
      duringCall: sometimes("message", "interrupt"),
    }),
    { minLength: 2, maxLength: 6 },
  ),
});

/** The agent can start threads of itself, and whichever asks next gets the next reply. */
const treeMeddling = sometimes("message", "interrupt", "interruptOne", "dismiss", "pause", "step", "resume");
const treePlans = fc.record({
  isTree: fc.constant(true),
  isTeam: fc.boolean(),
  turns: fc.integer({ min: 1, max: 2 }),
  handDies: fc.boolean(),
  answers: fc.array(fc.constantFrom("allow", "allow", "deny", "interrupt", "interruptOne", "dismiss")),
  replies: fc
    .array(
      fc.record({
        calls: fc.array(fc.constantFrom("create", "create", "wait", ...Object.keys(allCalls)), { maxLength: 3 }),
        error: sometimes("overloaded", "rejected"),
        duringRequest: treeMeddling,
        duringCall: treeMeddling,
      }),
      { minLength: 4, maxLength: 9 },
    )
    .map((replies) => [{ calls: ["create", "create", "wait"] }, ...replies]),
});

/** A scenario uses up its plan as it is played, so each run makes its own. */
export async function generated(seed: number, kind: "single" | "tree" = "single"): Promise<() => Scenario> {
  const [plan] = await fc.sample(kind === "tree" ? treePlans : plans, { seed, numRuns: 1, unbiased: true });
  return () => scenarioOf(plan);
}

const lastMessage = "one more";
const newest = ({ threads }) => Object.keys(threads).at(-1);
const meddling = {
  message: () => userMessage("meanwhile"),
  interrupt: () => ({ type: "user.interrupt" }),
  interruptOne: (state) => ({ type: "user.interrupt", session_thread_id: newest(state) }),
  dismiss: (state) => newest(state) !== state.primary && { type: "thread.dismissed", thread_id: newest(state) },
  pause: () => ({ type: "session.paused" }),
  step: () => ({ type: "session.stepped" }),
  resume: () => ({ type: "session.resumed" }),
};
const multiagent = { type: "coordinator", agents: [{ type: "self" }] };

function scenarioOf(plan): Scenario {
  const [replies, answers] = [[...plan.replies], [...plan.answers]];
  let pending = {};
  return {
    agent: () => ({
      name: "test",
      model: "any",
      tools,
      ...(plan.isTree && { multiagent, drover: { team: plan.isTeam } }),
    }),
    models: {
      any({ messages }) {
        if (messages.some(({ text }) => text.includes(lastMessage))) replies.length = 0;
        const step = replies.shift() ?? { calls: [] };
        pending = { request: step.duringRequest, call: step.duringCall };
        return {
          failure: step.error,
          text: step.calls.length > 0 ? " " : `said \udc00${" more".repeat(200)}`,
          calls: step.calls.map((kind) => ({ name: allCalls[kind][0], arguments: allCalls[kind][1] })),
        };
      },
    },
    turns: [
      ...Array.from({ length: plan.turns }, (_, turn) => `turn ${turn} \ud83d`),
      // What a pause has held back may call for another pause.
      ...(plan.isTree ? plan.replies.map(meddling.resume) : []),
      lastMessage,
    ],
    answer({ id, needs }, state) {
      const choice = answers.shift();
      if (choice in meddling) return meddling[choice](state) || undefined;
      return choice && needs === "user.tool_confirmation"
        ? { type: needs, tool_use_id: id, result: choice }
        : undefined;
    },
    output: ({ id }) => `ran ${id} \ud83d${" filler".repeat(250)}`,
    meanwhile(during, state) {
      const how = pending[during];
      pending[during] = undefined;
      return meddling[how]?.(state);
    },
    handDies: plan.handDies,
    hasFallback: plan.hasFallback,
    windowTokens: plan.isTree ? undefined : 2600,
    limits: { stepsPerTurn: 8, modelAttempts: 3 },
    verify({ log, state }) {
      const own = log.filter(({ thread, fact }) => thread === state.primary && !fact.type.startsWith("session."));
      expect(
        own.slice(-2).map(({ fact }) => fact),
        "the last message was answered",
      ).toMatchObject([{ type: "model.replied" }, { stop: { reason: "end_turn" } }]);
      expect(state.lastStop).toEqual({ reason: "end_turn" });
    },
  };
}
