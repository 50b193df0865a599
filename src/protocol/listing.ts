import type { ApprovalKind } from "./approvals.ts";
import type { Session } from "./session.ts";

/** A session as a list shows it. Its agent's prompt and tools are left out, as lists are read again and again. */
export interface SessionSummary
  extends Pick<
    Session,
    "id" | "status" | "title" | "metadata" | "environment_id" | "usage" | "created_at" | "updated_at" | "archived_at"
  > {
  type: "session_summary";
  agent: { id: string; version: number; name: string };
  drover: Pick<Session["drover"], "activity" | "phase" | "end_user" | "forked_from">;
  /** In dollars, not rounded to cents. Null once a model with no known price has been used. */
  cost: number | null;
  /** What it has in the inbox of approvals, oldest first. */
  approvals: { id: string; kind: ApprovalKind; tool: string | null }[];
}
