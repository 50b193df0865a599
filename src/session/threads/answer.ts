import type { JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { Choice } from "../actions.ts";
import { memoised } from "../context/size.ts";
import type { ThreadState } from "../state.ts";
import type { Tool } from "../tools/tool.ts";

/** A thread that owes a value of some shape gives it by a call, which the gateway checks like any other. */

const name = "answer";

/** A call's input is an object, so any other value goes inside one. */
const isWrapped = (schema: JsonObject) => schema.type !== "object";

function wrapped({ $schema, $defs, definitions, ...value }: JsonObject): JsonObject {
  // These belong at the top, where references look for them.
  const top = Object.entries({ $schema, $defs, definitions }).filter(([, each]) => each !== undefined);
  return { type: "object", properties: { value }, required: ["value"], ...Object.fromEntries(top) };
}

export const answerTool = memoised(
  (schema: JsonObject): Tool => ({
    name,
    description: "Give your answer. This ends your work.",
    input_schema: isWrapped(schema) ? wrapped(schema) : schema,
    runner: "threads",
    enabled: true,
    policy: "always_allow",
    rules: { effects: [] },
    isIntrinsic: true,
  }),
);

/** The input of the call that would give this value. */
export function answerInput(schema: JsonObject, value: unknown): JsonObject {
  return isWrapped(schema) ? { value } : (value as JsonObject);
}

export function answerOf({ spec, history, turn }: ThreadState): { value: unknown } | undefined {
  const round = history.findLast((item) => item.type === "round");
  if (!spec?.answer || !round || round.seq < turn.since) return undefined;
  const call = round.parts
    .filter((part) => part.type === "tool_call")
    .findLast((part) => part.name === name && round.results[part.id]?.is_error === false);
  return call && { value: isWrapped(spec.answer) ? call.input.value : call.input };
}

/** The move of a thread that owes an answer, where it is not ReAct's. */
export function answerMove(state: ThreadState): Choice | undefined {
  const { spec, turn, history } = state;
  if (!spec?.answer) return undefined;
  if (answerOf(state)) return { type: "end" };
  const misses = history.filter(
    (item) =>
      item.type === "round" &&
      item.seq > turn.since &&
      item.parts.every((part) => part.type !== "tool_call" || part.name === name),
  ).length;
  if (misses >= limits.answerAttemptsMax)
    return {
      type: "fail",
      error: { kind: "no_answer", message: `It gave no answer of the right shape in ${misses} tries.` },
    };
  return turn.ending?.reason === "end_turn"
    ? { type: "note", text: `[From the runtime] Give your result by calling the tool ${name}.` }
    : undefined;
}
