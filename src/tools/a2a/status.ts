import { hash } from "node:crypto";
import { type Part, type Task, TaskState, type TaskStatus } from "@a2a-js/sdk";
import { z } from "zod";
import { type DelegationState, isPaused } from "../../protocol/delegation.ts";

/** What a remote task's status means for its delegation. */

const states: Partial<Record<TaskState, DelegationState>> = {
  [TaskState.TASK_STATE_INPUT_REQUIRED]: "input_required",
  [TaskState.TASK_STATE_AUTH_REQUIRED]: "auth_required",
  [TaskState.TASK_STATE_COMPLETED]: "completed",
  [TaskState.TASK_STATE_FAILED]: "failed",
  [TaskState.TASK_STATE_CANCELED]: "canceled",
  [TaskState.TASK_STATE_REJECTED]: "rejected",
};

/** Another Drover says what a task waits for. All but a question is for its owner, so there is only waiting to do. */
const waitsForOwner = z.object({
  drover: z.object({ waits: z.array(z.object({ type: z.string().refine((type) => type !== "question") })).min(1) }),
});

/** A task, or news of its status. */
export type Standing = Partial<Pick<Task, "status" | "metadata">>;

/** An agent can take an answer and still show its question for a moment. That is no new question. */
export function stateOf({ status, metadata }: Standing, answered?: string): DelegationState {
  const state = (status && states[status.state]) ?? "working";
  if (!isPaused(state)) return state;
  const isAnswered = answered && answered === identityOf(status);
  return isAnswered || waitsForOwner.safeParse(metadata).success ? "working" : state;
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
