import type { FactOf, ModelError, TurnError } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { Situation } from "./actions.ts";
import { holds } from "./context.ts";
import type { SessionState } from "./state.ts";

export type AfterFailure = FactOf<"thread.rescheduled" | "context.repaired"> | { type: "give_up"; error: TurnError };

/** The one retry layer. Providers make a single attempt, and each wait is a log entry that survives a restart. */
export function afterFailure(state: SessionState, failure: ModelError, situation: Situation): AfterFailure {
  const error: TurnError = { kind: failure.kind, message: failure.message };
  switch (failure.kind) {
    case "rate_limited":
    case "overloaded":
    case "unavailable":
      return retry(state, failure, situation.limits.modelAttempts, situation) ?? { type: "give_up", error };
    case "empty_reply":
      return retry(state, failure, limits.emptyRepliesMax, situation) ?? { type: "give_up", error };
    case "rejected":
      return repair(state, failure) ?? { type: "give_up", error };
    default:
      return { type: "give_up", error };
  }
}

function retry(
  { turn, at }: SessionState,
  { kind, message, retry_after_ms }: ModelError,
  attemptsMax: number,
  { now, limits: { modelRetryBaseMs } }: Situation,
): AfterFailure | undefined {
  // The failure's own millisecond spreads sessions that failed together, with no random number to break replay.
  const jitter = 0.75 + (at % 50) / 100;
  const backOff = Math.min(modelRetryBaseMs * 2 ** (turn.attempts - 1) * jitter, limits.modelRetryWaitMsMax);
  const wait = retry_after_ms ?? backOff;
  if (turn.attempts >= attemptsMax || wait > limits.modelRetryWaitMsMax) return undefined;
  return { type: "thread.rescheduled", until: now + Math.round(wait), error: { kind, message } };
}

/**
 * Text is made valid before it is sent, but media and signed reasoning are the provider's to judge. If it rejects a
 * request that holds them, they are left out from then on: otherwise one bad image would fail every later turn.
 */
function repair(state: SessionState, { message }: ModelError): AfterFailure | undefined {
  const blamesReasoning = /signature|thinking|reasoning|encrypted/i.test(message);
  const suspects = blamesReasoning ? (["reasoning", "media"] as const) : (["media"] as const);
  const dropped = suspects.find((kind) => holds(state, kind));
  return dropped && { type: "context.repaired", dropped, cause: message };
}
