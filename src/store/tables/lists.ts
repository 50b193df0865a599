import type { Activity } from "../../protocol/activity.ts";
import type { ApprovalKind } from "../../protocol/approvals.ts";
import type { DelegationState } from "../../protocol/delegation.ts";

/** The little of a session that a search reads. Its row in `sessions` is wide, and is rewritten at every step. */
export interface ListingRow {
  tenant: string;
  created_at: number;
  id: string;
  agent_id: string;
  end_user: string | null;
  activity: Activity;
  /** Its title and metadata values and, on a second line, its id, all folded. */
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

/** A task that a session has given to a remote agent. All else about it is in the entry that it names, its latest. */
export interface DelegationRow {
  tenant: string;
  session_id: string;
  id: string;
  agent_id: string;
  state: DelegationState;
  entry_id: string;
  created_at: number;
}

/** What one agent did with one model in one step of a range. */
export interface RollupRow {
  tenant: string;
  step_ms: number;
  at: number;
  agent_id: string;
  /** Empty for what came before any request. */
  model: string;
  expires_at: number;
  tally: string;
}

export interface ListTables {
  /** Derived with the audit trail. */
  rollups: RollupRow;
  /** These two are caches of the log and the inbox together, written in their transactions. */
  listings: ListingRow;
  approvals: ApprovalRow;
  /** A cache of the log alone. */
  delegations: DelegationRow;
}
