import type { Change, ToolCall } from "../protocol/entries.ts";
import type { Answer } from "../protocol/inputs.ts";
import type { SessionStatus, SessionUsage } from "../protocol/session.ts";
import { awaitsClient, type SessionState, usageOf } from "./state.ts";

export interface AwaitedCall {
  readonly id: string;
  readonly runner: ToolCall["runner"];
  readonly needs: Answer["type"];
}

/** The little of a session's state that the API needs. It is cached beside the log, in the same transaction. */
export interface Progress {
  readonly status: SessionStatus;
  readonly awaited: readonly AwaitedCall[];
  readonly usage: SessionUsage;
}

export function progressOf(state: SessionState): Progress {
  const awaited = state.turn.calls.filter(awaitsClient).map(
    ({ call, stage }): AwaitedCall => ({
      id: call.id,
      runner: call.runner,
      needs: stage === "needs_result" ? "user.custom_tool_result" : "user.tool_confirmation",
    }),
  );
  return { status: state.status, awaited, usage: usageOf(state) };
}

export function answeredId(answer: Answer): string {
  return answer.type === "user.tool_confirmation" ? answer.tool_use_id : answer.custom_tool_use_id;
}

/** What the client still owes once the brain has taken `change`. */
export function awaitedAfter(awaited: readonly AwaitedCall[], change: Change): readonly AwaitedCall[] {
  if (change.type === "user.interrupt") return [];
  if (change.type !== "user.tool_confirmation" && change.type !== "user.custom_tool_result") return awaited;
  return awaited.flatMap((call) => {
    if (call.id !== answeredId(change)) return [call];
    const runsOnClient =
      call.runner === "client" && change.type === "user.tool_confirmation" && change.result === "allow";
    return runsOnClient ? [{ ...call, needs: "user.custom_tool_result" }] : [];
  });
}

/**
 * The status that clients see. A session runs from the moment that it accepts work, not from when a brain picks the
 * work up, so that one who sends a message and polls for `idle` is not answered early.
 */
export function statusOf(progress: Progress, waiting: readonly Change[]): SessionStatus {
  if (waiting.some((change) => change.type === "session.archived")) return "terminated";
  if (progress.status !== "idle") return progress.status;
  if (waiting.reduce(awaitedAfter, progress.awaited).length > 0) return "idle";
  const resumes = progress.awaited.length > 0 || waiting.some((change) => change.type === "user.message");
  return resumes ? "running" : "idle";
}
