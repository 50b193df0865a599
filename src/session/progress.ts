import type { Change } from "../protocol/entries.ts";
import { type Answer, answeredId, isAnswer, isUserRequest } from "../protocol/inputs.ts";
import type { OutcomeEvaluation } from "../protocol/outcomes.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Phase, SessionStatus, Spent, Suspension } from "../protocol/session.ts";
import type { Hold } from "../protocol/stop.ts";
import type { Mark } from "../protocol/trust.ts";
import { outcomesOf } from "./modes/outcomes.ts";
import type { SessionState } from "./state.ts";
import { threadOf } from "./threads/tree.ts";
import { isRunOutside } from "./tools/tool.ts";
import { awaitedId, awaitsClient } from "./turn.ts";

export interface AwaitedCall {
  readonly id: string;
  readonly thread: string;
  readonly runner: ToolCall["runner"];
  readonly needs: Answer["type"];
}

/** The little of a session's state that the API needs. It is cached beside the log, in the same transaction. */
export interface Progress {
  readonly status: SessionStatus;
  readonly awaited: readonly AwaitedCall[];
  readonly phase: Phase;
  /** Why a turn that is under way has stopped, if not for the client. */
  readonly hold: Hold["reason"] | null;
  readonly spent: Spent;
  readonly marks: readonly Mark[];
  readonly suspension: Suspension | null;
  /** All that it has ever had. */
  readonly threads: number;
  readonly outcomes: readonly OutcomeEvaluation[];
  /** Whether one of them is open, and has not been interrupted. */
  readonly pursuesOutcome: boolean;
  /** Whether a remote agent works for it. It can be idle meanwhile, if another call waits for the client. */
  readonly isDelegating: boolean;
}

const resultTypes = { client: "user.custom_tool_result", worker: "user.tool_result" } as const;

export function progressOf(state: SessionState): Progress {
  const awaited = Object.values(state.threads).flatMap(({ thread, turn }) =>
    turn.calls.filter(awaitsClient).map((open): AwaitedCall => {
      const { runner } = open.call;
      const needs =
        open.stage === "needs_result" && isRunOutside(runner) ? resultTypes[runner] : "user.tool_confirmation";
      return { id: awaitedId(open), thread, runner, needs };
    }),
  );
  const stop = state.status === "idle" ? state.lastStop?.reason : undefined;
  const hold = stop === "paused" || stop === "budget_reached" ? stop : null;
  const primary = threadOf(state);
  return {
    status: state.status,
    awaited,
    phase: phaseOf(state),
    hold,
    spent: state.spent,
    marks: state.exposure.marks,
    suspension: state.suspension,
    threads: state.created + 1,
    outcomes: outcomesOf(primary),
    pursuesOutcome: !!primary.turn.outcome && primary.turn.ending?.reason !== "interrupted",
    isDelegating: Object.values(state.threads).some(({ turn }) =>
      turn.calls.some(({ call, stage }) => call.runner === "a2a" && stage === "started"),
    ),
  };
}

function phaseOf({ status, threads, lastStop, pause }: SessionState): Phase {
  const turns = Object.values(threads).map(({ turn }) => turn);
  if (status === "rescheduling") return "suspended";
  if (status === "running") {
    if (turns.some(({ request }) => request?.summarises)) return "checkpointing";
    return turns.some(({ calls }) => calls.length > 0) ? "executing" : "planning";
  }
  if (status === "terminated") return lastStop?.reason === "failed" ? "failed" : "completed";
  if (lastStop?.reason === "requires_action") return "waiting_tool";
  if (turns.some(({ owed }) => owed) || pause) return "suspended";
  return !lastStop ? "init" : lastStop.reason === "failed" ? "failed" : "completed";
}

/** What the client still owes once the brain has taken `change`. */
export function awaitedAfter(awaited: readonly AwaitedCall[], change: Change): readonly AwaitedCall[] {
  if (change.type === "session.rewound") return [];
  if (change.type === "user.interrupt")
    return awaited.filter(({ thread }) => thread !== (change.session_thread_id ?? thread));
  if (change.type === "thread.dismissed") return awaited.filter(({ thread }) => thread !== change.thread_id);
  if (!isAnswer(change)) return awaited;
  return awaited.flatMap((call) => {
    if (call.id !== answeredId(change)) return [call];
    const isAllowed = change.type === "user.tool_confirmation" && change.result === "allow";
    return isAllowed && isRunOutside(call.runner) ? [{ ...call, needs: resultTypes[call.runner] }] : [];
  });
}

/**
 * The status that clients see. A session runs from the moment that it accepts work, not from when a brain picks the
 * work up, so that one who sends a message and polls for `idle` is not answered early.
 */
export function statusOf(progress: Progress, waiting: readonly Change[]): SessionStatus {
  if (waiting.some((change) => change.type === "session.archived")) return "terminated";
  if (progress.status !== "idle") return progress.status;
  const rewind = waiting.findLastIndex((change) => change.type === "session.rewound");
  if (rewind >= 0) return statusOf({ ...progress, awaited: [], hold: null }, waiting.slice(rewind + 1));
  const left = waiting.reduce(awaitedAfter, progress.awaited);
  // A thread goes on as soon as it has all of its own answers.
  if (left.length > 0 && progress.awaited.every(({ thread }) => left.some((call) => call.thread === thread)))
    return "idle";
  const resumes =
    progress.awaited.length > 0 || waiting.some((change) => (progress.hold ? lifts(change) : isUserRequest(change)));
  return resumes ? "running" : "idle";
}

/** Whether a change may end a hold. Even if it does not, the session says again why it is idle. */
export function lifts(change: Change): boolean {
  if (change.type === "session.updated") return "budget" in change.settings || "limits" in change.settings;
  return change.type === "session.resumed" || change.type === "session.stepped" || change.type === "user.interrupt";
}

/** The phase that goes with `statusOf`, which may be ahead of the log. */
export function phaseSeen({ phase, status: logged }: Progress, status: SessionStatus): Phase {
  if (status === logged) return phase;
  return status === "running" ? "planning" : phase === "failed" ? phase : "completed";
}
