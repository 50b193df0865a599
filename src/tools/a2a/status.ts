import { hash } from "node:crypto";
import { type Part, TaskState, type TaskStatus } from "@a2a-js/sdk";
import { type DelegationRecord, type DelegationState, isPaused } from "../../protocol/delegation.ts";

/** What a remote task's status means for its delegation. */

const states: Partial<Record<TaskState, DelegationState>> = {
  [TaskState.TASK_STATE_INPUT_REQUIRED]: "input_required",
  [TaskState.TASK_STATE_AUTH_REQUIRED]: "auth_required",
  [TaskState.TASK_STATE_COMPLETED]: "completed",
  [TaskState.TASK_STATE_FAILED]: "failed",
  [TaskState.TASK_STATE_CANCELED]: "canceled",
  [TaskState.TASK_STATE_REJECTED]: "rejected",
};

/** An agent can take an answer and still show its question for a moment. That is no new question. */
export function stateOf(
  status: TaskStatus | undefined,
  { answered }: Pick<DelegationRecord, "answered">,
): DelegationState {
  const state = (status && states[status.state]) ?? "working";
  return isPaused(state) && answered && answered === identityOf(status) ? "working" : state;
}

/** Undefined if nothing tells it from the next. */
export function identityOf(status: TaskStatus | undefined): string | undefined {
  const identity = status?.message?.messageId || status?.timestamp;
  return identity ? hash("sha256", identity).slice(0, 16) : undefined;
}

/** Streamed text comes in pieces of any size, so nothing is put between them. */
export function textOf(parts: readonly Part[] = []): string {
  return parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
}
