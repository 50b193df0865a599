import type { Activity } from "../../protocol/activity.ts";
import type { ApprovalKind } from "../../protocol/approvals.ts";

/** The little of a session that a search reads. Its row in `sessions` is wide, and is rewritten at every step. */
export interface ListingRow {
  tenant: string;
  created_at: number;
  id: string;
  agent_id: string;
  end_user: string | null;
  activity: Activity;
  /** Its id and, on a second line, its title and metadata values, all folded. */
  words: string;
  /** A digest of each metadata key, and of each key with its value. */
  pairs: string;
}

/** Something that a session wants of a person. The arguments stay in the log. */
export interface ApprovalRow {
  tenant: string;
  session_id: string;
  id: string;
  agent_id: string;
  kind: ApprovalKind;
  tool: string | null;
  marks: string;
  created_at: number;
  expires_at: number | null;
}

/** Caches of the log and the inbox together, written in their transactions. */
export interface ListTables {
  listings: ListingRow;
  approvals: ApprovalRow;
}
