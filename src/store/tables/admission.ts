import type { Generated } from "kysely";

export interface SegmentRow {
  tenant: string;
  digest: string;
  previous: string | null;
  loose_at: number | null;
  bytes: Generated<number>;
  /** For a checkpoint: whose storage it is. */
  end_user: Generated<string | null>;
}

export interface Amounts {
  sessions: number;
  sandboxes: number;
  storage_bytes: number;
}

/** In `usage` and `spend`, the whole tenant is the end user with no name. */
interface OfEndUser {
  tenant: string;
  end_user: string;
}

export interface AdmissionTables {
  tenant_terms: { tenant: string; body: string };
  end_user_quotas: OfEndUser & { body: string };
  usage: OfEndUser & Amounts;
  /** Written by triggers. Each row counts for its tenant, and for its end user if it has one. */
  usage_changes: Amounts & { n: Generated<number>; tenant: string; end_user: string | null };
  /** Of the latest month in which there was any. */
  spend: OfEndUser & { month: number; microcents: number };
}
