import type { Generated } from "kysely";
import type { AuditRecord, BlockKind } from "../../protocol/audit.ts";

export interface AuditRow extends Omit<AuditRecord, "at" | "detail" | "end_user"> {
  tenant: string;
  at: number;
  detail: string | null;
}

export interface BlockRow {
  /** Or `allTenants`. */
  tenant: string;
  id: string;
  kind: BlockKind;
  target: string;
  note: string | null;
  created_by: string;
  created_at: number;
  enforced_at: number | null;
}

export interface ErasureRow {
  tenant: string;
  id: string;
  pseudonym: string;
  created_at: number;
  /** When the last of the user's rows went. What lies outside the database may have been there for longer. */
  removed_at: number | null;
  completed_at: number | null;
  body: string;
}

export interface AuditTables {
  audit_records: AuditRow;
  /** A trail's last record. Its row is the lock for appending. */
  audit_heads: { tenant: string; seq: number; hash: string };
  /** What auditing a session carries from one stretch of its log to the next, and the size of that log so far. */
  audit_states: { tenant: string; session_id: string; body: string; log_bytes: Generated<number> };
  pseudonyms: { tenant: string; id: string; end_user: string };
  blocks: BlockRow;
  erasures: ErasureRow;
}

/** The columns of `sessions` that say how far its log has been audited. */
export interface AuditCursor {
  /** The position of its last entry. */
  logged_seq: number;
  audited_seq: number;
}
