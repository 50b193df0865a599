import { errorResult } from "../protocol/content.ts";
import type { ToolCall } from "../protocol/entries.ts";
import { type Action, record } from "./actions.ts";
import { expiredReason, interruptedReason } from "./calls.ts";
import type { OpenCall, SessionState, ThreadState } from "./state.ts";
import { changesNothing, toolNamed } from "./tools/offered.ts";
import { isRunOutside } from "./tools/tool.ts";

/** The part of `decide` that says what is due for each open call. */

/** Calls take effect in the order written. Only those that change nothing may run side by side. */
export function dueFor(state: ThreadState, open: OpenCall, now: number): Action[] {
  const { call } = open;
  if (open.stage === "denied") return [fail(call, open.reason)];
  if (open.stage === "started") return call.runner === "threads" ? [] : [{ type: "call", call, journal: open.journal }];
  if (open.stage === "held") return open.allowed === undefined ? [] : [release(open, open.allowed)];
  if (open.stage !== "ready" || now < (open.notBefore ?? 0)) return [];
  const { calls } = state.turn;
  const blocks = (other: OpenCall) =>
    !isRunOutside(other.call.runner) && !(changesNothing(other.call) && changesNothing(call));
  if (calls.slice(0, calls.indexOf(open)).some(blocks)) return [];
  const { check, limits } = toolNamed(state, call.name)?.rules ?? {};
  return [{ type: check || limits?.length ? "admit" : "intend_call", call }];
}

export function expiries({ turn }: ThreadState, now: number): Action[] {
  return turn.calls.flatMap((open) => {
    if (now < (open.expiresAt ?? Infinity)) return [];
    if (open.stage === "held") return release(open, false);
    return open.stage === "needs_result"
      ? fail(open.call, "No result came in time. The call may have run in full, in part or not at all.", "timeout")
      : fail(open.call, expiredReason, "approval_expired");
  });
}

export function interrupt(open: OpenCall): Action {
  if (open.stage === "held") return release(open, false);
  if (open.stage === "started" && open.call.runner !== "threads")
    return { type: "cancel", call: open.call, journal: open.journal };
  return fail(open.call, open.stage === "denied" ? open.reason : interruptedReason);
}

export function fail({ id, runner }: ToolCall, reason: string, rule?: string): Action {
  return record({ type: "tool.finished", call_id: id, runner, result: errorResult(reason), rule });
}

function release({ call, holdId }: OpenCall & { stage: "held" }, allowed: boolean): Action {
  return record({ type: "tool.released", call_id: call.id, hold_id: holdId, allowed });
}

/** When a session that waits has something to do by itself. */
export function dueAtOf({ threads }: SessionState): number | null {
  const soonest = Math.min(
    ...Object.values(threads).flatMap(({ status, resumeAt, turn }) => [
      status === "rescheduling" ? resumeAt : Infinity,
      ...turn.calls.flatMap((open) => open.expiresAt ?? []),
    ]),
  );
  return soonest === Infinity ? null : soonest;
}
