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

/** A scenario uses up its plan as it is played, so each run makes its own. */
export async function generated(seed: number): Promise<() => Scenario> {
  const [plan] = await fc.sample(plans, { seed, numRuns: 1, unbiased: true });
  return () => scenarioOf(plan);
}

const lastMessage = "one more";
const meddling = { message: userMessage("meanwhile"), interrupt: { type: "user.interrupt" } };

function scenarioOf(plan): Scenario {
  const [replies, answers] = [[...plan.replies], [...plan.answers]];
  let pending = {};
  return {
    agent: () => ({ name: "test", model: "any", tools }),
    models: {
      any({ messages }) {
        const isOver = messages.some(({ text }) => text.includes(lastMessage));
        const step = (isOver ? undefined : replies.shift()) ?? { calls: [] };
        pending = { request: step.duringRequest, call: step.duringCall };
        return {
          failure: step.error,
          text: step.calls.length > 0 ? " " : `said \udc00${" more".repeat(200)}`,
          calls: step.calls.map((kind) => ({ name: calls[kind][0], arguments: calls[kind][1] })),
        };
      },
    },
    turns: [...Array.from({ length: plan.turns }, (_, turn) => `turn ${turn} \ud83d`), lastMessage],
    answer({ id, needs }) {
      const choice = answers.shift();
      if (choice === "interrupt") return meddling.interrupt;
      return choice && needs === "user.tool_confirmation"
        ? { type: needs, tool_use_id: id, result: choice }
        : undefined;
    },
    output: ({ id }) => `ran ${id} \ud83d${" filler".repeat(250)}`,
    meanwhile(during) {
      const how = pending[during];
      pending[during] = undefined;
      return meddling[how];
    },
    handDies: plan.handDies,
    hasFallback: plan.hasFallback,
    windowTokens: 2600,
    limits: { stepsPerTurn: 8, modelAttempts: 3 },
    verify({ log }) {
      expect(
        log.slice(-2).map(({ fact }) => fact),
        "the last message was answered",
      ).toMatchObject([{ type: "model.replied" }, { stop: { reason: "end_turn" } }]);
    },
  };
}
