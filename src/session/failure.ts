import type { FactOf } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { TurnError } from "../protocol/stop.ts";
import type { Situation } from "./actions.ts";
import { holds } from "./context/prompt.ts";
import { adopt } from "./context/summary.ts";
import type { ThreadState } from "./state.ts";
import type { Failure } from "./turn.ts";

export type AfterFailure =
  | FactOf<"thread.rescheduled" | "context.repaired" | "context.summarised">
  /** At once: with less in the prompt after an overflow, and otherwise at the next endpoint. */
  | { type: "ask_again" }
  | { type: "give_up"; error: TurnError };

/** The one retry layer. Providers make a single attempt, and each wait is a log entry that survives a restart. */
export function afterFailure(state: ThreadState, last: Failure, situation: Situation): AfterFailure {
  const { request, error } = last;
  if (["blocked", "spend_quota", "storage_quota"].includes(error.kind)) return { type: "give_up", error };
  const { overflows } = state.turn.step;
  if (error.kind === "context_overflow" && overflows < limits.overflowsPerStepMax) return { type: "ask_again" };
  const repaired = error.kind === "rejected" && !request.summarises && repair(state, last);
  if (repaired) return repaired;
  if (request.spare && error.kind !== "context_overflow") return { type: "ask_again" };

  const wait = retry(state, situation);
  if (wait) return wait;
  // The turn need not die for want of a summary.
  if (request.summarises) return adopt(state, request.summarises);
  return { type: "give_up", error: { kind: error.kind, message: error.message } };
}

/** Every endpoint has failed. Waits for the one that may be back soonest, if any may. */
export function retry(
  { turn: { step }, at }: ThreadState,
  { now, limits: given }: Pick<Situation, "now" | "limits">,
): FactOf<"thread.rescheduled"> | undefined {
  // The failure's own millisecond spreads sessions that failed together, with no random number to break replay.
  const jitter = 0.75 + (at % 50) / 100;
  const backOff = Math.min(given.modelRetryBaseMs * 2 ** step.retries * jitter, limits.modelRetryWaitMsMax);
  const attempts: Partial<Record<TurnError["kind"], number>> = {
    rate_limited: given.modelAttempts,
    overloaded: given.modelAttempts,
    unavailable: given.modelAttempts,
    empty_reply: limits.emptyRepliesMax,
  };
  const [soonest] = step.failures
    .filter(({ error }) => !error.is_final)
    .map(({ error }) => ({ error, wait: error.retry_after_ms ?? backOff }))
    .filter(({ error, wait }) => wait <= limits.modelRetryWaitMsMax && step.retries + 1 < (attempts[error.kind] ?? 0))
    .sort((a, b) => a.wait - b.wait);
  if (!soonest) return undefined;
  const { kind, message } = soonest.error;
  return { type: "thread.rescheduled", until: now + Math.round(soonest.wait), error: { kind, message } };
}

/**
 * Text is made valid before it is sent, but media and signed reasoning are the provider's to judge. If it rejects a
 * request that holds them, they are left out from then on: otherwise one bad image would fail every later turn.
 */
function repair(state: ThreadState, { request, error: { message } }: Failure): AfterFailure | undefined {
  if (/signature|thinking|reasoning|encrypted/i.test(message) && holds(state, "reasoning")) {
    return { type: "context.repaired", dropped: "reasoning", cause: message };
  }
  // Another endpoint may take the media, so they go only when none is left.
  return !request.spare && holds(state, "media")
    ? { type: "context.repaired", dropped: "media", cause: message }
    : undefined;
}
