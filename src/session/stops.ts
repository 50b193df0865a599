import type { Fact } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { Hold, Stop, TurnError } from "../protocol/stop.ts";
import { type Action, record } from "./actions.ts";
import { limitReached, usageOf } from "./budget.ts";
import { cutShort } from "./modes/outcomes.ts";
import type { ThreadState } from "./state.ts";
import { awaitedId, awaitsClient } from "./turn.ts";

/** What holds or ends a turn, whatever its harness. */

/** What keeps the next request or call from starting. */
export function holdOn(state: ThreadState, next: "request" | "call"): Hold | undefined {
  const isPaused = state.pause !== null && state.pause !== (next === "call" ? "calls" : "request");
  return (
    limitReached(state.spent, state.settings, next) ??
    (isPaused ? { reason: "paused", suspension: state.suspension ?? undefined } : undefined)
  );
}

export function suspensionDue({ checkFailures }: ThreadState): Action | undefined {
  if (checkFailures < limits.checkFailuresMax) return undefined;
  const reason = `${checkFailures} calls in a row have failed their check`;
  return record({ type: "session.suspended", rule: "check", reason });
}

export function asking({ turn }: ThreadState): Stop {
  return { reason: "requires_action", call_ids: turn.calls.filter(awaitsClient).map(awaitedId) };
}

export function giveUp(state: ThreadState, error: TurnError): Action {
  return record(givingUp(state, error));
}

export function givingUp(state: ThreadState, error: TurnError): Fact {
  return stopping(state, { reason: "failed", error });
}

export function stop(state: ThreadState, reason: Stop): Action {
  return record(stopping(state, reason));
}

function stopping(state: ThreadState, reason: Stop): Fact {
  const { spent, settings } = state;
  return {
    type: "thread.stopped",
    stop: reason,
    usage: usageOf(spent),
    budget: settings.budget,
    ...cutShort(state, reason),
  };
}
