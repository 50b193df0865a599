import { type ApiError, invalid } from "../protocol/errors.ts";
import { answeredId, type Input, isAnswer } from "../protocol/inputs.ts";
import { oneOutcomeRule } from "../protocol/outcomes.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { pursuesAfter } from "./modes/outcomes.ts";
import { type AwaitedCall, awaitedAfter } from "./progress.ts";

export interface AdmissionFacts {
  /** The session's threads that the inputs name. */
  readonly threads: ReadonlySet<string>;
  /** What the client owes after the items that are already in the inbox. */
  readonly awaited: readonly AwaitedCall[];
  /** Whether the session is idle for want of those answers. */
  readonly blocked: boolean;
  /** Whether it is idle because it has reached a limit. */
  readonly overBudget: boolean;
  readonly primary: string;
  /** Whether an outcome is being worked on, or waits to be. */
  readonly pursuesOutcome: boolean;
  /** The calls in this session's log that the inputs answer, open or not. */
  readonly calls: ReadonlyMap<string, Pick<ToolCall, "runner" | "permission">>;
}

/**
 * Checks what a client sent, all or nothing. For each input it returns whether it is news: an answer that was already
 * given is not, since an SDK that retries cannot know whether its first try arrived.
 */
export function admit(inputs: readonly Input[], facts: AdmissionFacts): boolean[] | ApiError {
  let { awaited, pursuesOutcome } = facts;
  const news: boolean[] = [];
  for (const [index, input] of inputs.entries()) {
    const problem = problemWith(
      input,
      { ...facts, awaited, pursuesOutcome },
      inputs[index - 1],
      index === inputs.length - 1,
    );
    if (problem) return invalid(`events[${index}]: ${problem}`);
    const isNews =
      input.type === "user.interrupt"
        ? !facts.overBudget
        : !isAnswer(input) || awaited.some((call) => call.id === answeredId(input) && call.needs === input.type);
    // A system message goes with the event before it, so it is a repeat if that one is.
    news.push(isNews && !(input.type === "system.message" && news.at(-1) === false));
    if (isNews) awaited = awaitedAfter(awaited, input);
    pursuesOutcome = pursuesAfter(pursuesOutcome, input, facts.primary);
  }
  return news;
}

function problemWith(input: Input, facts: AdmissionFacts, previous: Input | undefined, isLast: boolean) {
  switch (input.type) {
    case "user.message":
    case "user.define_outcome": {
      if (input.type === "user.define_outcome" && facts.pursuesOutcome)
        return `${oneOutcomeRule}. Wait for its verdict, or send user.interrupt.`;
      if (facts.overBudget) return "the session has reached its budget or a limit. Raise it to go on.";
      if (!facts.blocked || facts.awaited.length === 0) return undefined;
      const ids = facts.awaited.map((call) => call.id).join(", ");
      return `the session is waiting on responses to events [${ids}]. Answer them, or send user.interrupt.`;
    }
    case "system.message": {
      const follows = previous?.type === "user.message" || previous?.type.endsWith("tool_result");
      return isLast && follows ? undefined : "a system.message must come last, right after a message or a tool result";
    }
    case "user.interrupt":
      return input.session_thread_id == null || facts.threads.has(input.session_thread_id)
        ? undefined
        : "session_thread_id names no thread of this session";
    case "user.tool_confirmation":
      return facts.calls.get(input.tool_use_id)?.permission === "ask"
        ? undefined
        : "tool_use_id names no call that asked for confirmation";
    case "user.custom_tool_result":
    case "user.tool_result": {
      const id = answeredId(input);
      const runner = facts.calls.get(id)?.runner;
      if (input.type === "user.tool_result" && runner !== "worker")
        return "tool_use_id names no call that the worker of a self-hosted environment is to run";
      if (input.type === "user.custom_tool_result" && runner !== "client")
        return "custom_tool_use_id names no custom tool call of this session";
      const unconfirmed = facts.awaited.some((call) => call.id === id && call.needs === "user.tool_confirmation");
      return unconfirmed ? "the call needs a user.tool_confirmation before its result" : undefined;
    }
  }
}
