import type { Activity } from "../protocol/activity.ts";
import type { ApprovalKind } from "../protocol/approvals.ts";
import type { Change } from "../protocol/entries.ts";
import { answeredId, isAnswer } from "../protocol/inputs.ts";
import type { SessionStatus } from "../protocol/session.ts";
import type { Mark } from "../protocol/trust.ts";
import type { SessionState } from "./state.ts";
import { awaitedId, awaitsClient, type OpenCall } from "./turn.ts";

/** What a session is doing, and what it wants of a person. */

export interface Ask {
  /** The id that the answer names. A suspension has none. */
  readonly id: string | null;
  readonly kind: ApprovalKind;
  readonly tool: string | null;
  /** Those of the thread that asks. */
  readonly marks: readonly Mark[];
  readonly expiresAt?: number;
}

export function asksOf(state: SessionState): Ask[] {
  if (state.status === "terminated") return [];
  const calls = Object.values(state.threads).flatMap(({ turn, exposure: { marks } }) =>
    turn.calls.filter(awaitsClient).flatMap((open) => {
      const kind = kindOf(open);
      return kind ? { id: awaitedId(open), kind, tool: open.call.name, marks, expiresAt: open.expiresAt } : [];
    }),
  );
  return state.suspension
    ? [...calls, { id: null, kind: "suspension", tool: null, marks: state.exposure.marks }]
    : calls;
}

function kindOf({ stage, call }: OpenCall): ApprovalKind | undefined {
  if (stage === "held") return "write";
  if (stage === "needs_confirmation") return "call";
  return call.is_question && "question";
}

/** Whether nobody need answer once `change` has been accepted. */
export function settles(change: Change, { id, kind }: Pick<Ask, "id" | "kind">): boolean {
  if (change.type === "session.archived") return true;
  if (kind === "suspension") return change.type === "session.resumed" || change.type === "session.stepped";
  if (change.type === "session.rewound") return true;
  // What an interrupt of one thread settles is for the brain to say.
  if (change.type === "user.interrupt") return !change.session_thread_id;
  return isAnswer(change) && answeredId(change) === id;
}

/** `status` is the one that clients see, which may be ahead of the log. */
export function activityOf(state: SessionState, status: SessionStatus): Activity {
  if (status !== "idle") return status;
  if (asksOf(state).length > 0) return "waiting";
  const stop = state.lastStop?.reason;
  if (stop === "requires_action") return "needs_result";
  if (state.pause) return "paused";
  return stop === "budget_reached" || stop === "failed" ? stop : "idle";
}
