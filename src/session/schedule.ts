import { errorResult } from "../protocol/content.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { type Action, record, type Situation } from "./actions.ts";
import { expiredReason, interruptedReason } from "./calls.ts";
import { nextBeatOf } from "./modes/outcomes.ts";
import type { SessionState, ThreadState } from "./state.ts";
import { carryOut } from "./threads/calls.ts";
import { changesNothing, sandboxOf, toolNamed } from "./tools/offered.ts";
import { isRunOutside } from "./tools/tool.ts";
import type { OpenCall, Turn } from "./turn.ts";
import { waitOf } from "./workflows/tools.ts";

/** The part of `decide` that says what is due for each open call. */

/** Whatever holds the turn, which is for the caller to heed. */
export function callsDue(state: ThreadState, situation: Situation): Action[] {
  const { calls } = state.turn;
  for (const { call, stage } of calls) {
    const facts = stage === "started" && call.runner === "threads" ? carryOut(state, call, situation) : [];
    if (facts.length > 0) return facts.map(record);
  }
  const due = calls.flatMap((open) => dueFor(state, open, situation.now));
  // One start at a time, as each counts against the limit on calls.
  const next = due.find(isStart);
  return due.filter((action) => !isStart(action) || action === next);
}

export function isStart({ type }: Action): boolean {
  return type === "intend_call" || type === "admit";
}

/** When the first call that has been put off or parked is due, or Infinity. */
export function nextStartOf({ calls }: Pick<Turn, "calls">, now: number): number {
  return Math.min(...calls.map(notBeforeOf).filter((time) => now < time));
}

function notBeforeOf(open: OpenCall): number {
  return ("notBefore" in open && open.notBefore) || 0;
}

/**
 * A model's calls take effect in the order written, and only those that change nothing may run side by side. A plan's
 * are open together only if it has said that they may be, so only those of one sandbox keep their order.
 */
function mustPrecede({ settings }: ThreadState, earlier: ToolCall, call: ToolCall): boolean {
  if (isRunOutside(earlier.runner) || (changesNothing(earlier) && changesNothing(call))) return false;
  if (!call.site) return true;
  const isInSandbox = ({ runner }: ToolCall) => runner === "sandbox" || runner === "stdio";
  return isInSandbox(earlier) && isInSandbox(call) && sandboxOf(settings, earlier) === sandboxOf(settings, call);
}

function dueFor(state: ThreadState, open: OpenCall, now: number): Action[] {
  const { call } = open;
  if (open.stage === "denied") return [fail(call, open.reason)];
  if (now < notBeforeOf(open)) return [];
  if (open.stage === "started") return call.runner === "threads" ? [] : [{ type: "call", call, journal: open.journal }];
  if (open.stage === "held") return open.allowed === undefined ? [] : [release(open, open.allowed)];
  if (open.stage !== "ready") return [];
  const { calls } = state.turn;
  if (calls.slice(0, calls.indexOf(open)).some((earlier) => mustPrecede(state, earlier.call, call))) return [];
  const { check, limits } = toolNamed(state, call.name)?.rules ?? {};
  return [{ type: check || limits?.length ? "admit" : "intend_call", call }];
}

export function expiries({ turn }: ThreadState, now: number): Action[] {
  return turn.calls.flatMap((open) => {
    if (now < (open.expiresAt ?? Infinity)) return [];
    if (open.stage === "held") return release(open, false);
    if (open.stage === "needs_result" && waitOf(open.call) !== undefined)
      return fail(open.call, "Nobody answered in time.", "timeout");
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

/** When a session that waits has something to do by itself. What was due at `decidedAt` has been seen to. */
export function dueAtOf({ threads }: SessionState, decidedAt: number): number | null {
  const soonest = Math.min(
    ...Object.values(threads).map((thread) => nextBeatOf(thread, threads)),
    ...Object.values(threads).flatMap(({ status, resumeAt, turn }) => [
      status === "rescheduling" ? resumeAt : Infinity,
      ...turn.calls.flatMap((open) => open.expiresAt ?? []),
      // A run goes on with one branch while another waits.
      ...(turn.run && !turn.ending ? [turn.run.expires_at, nextStartOf(turn, decidedAt)] : []),
    ]),
  );
  return soonest === Infinity ? null : soonest;
}
