import type { WorkState } from "../../protocol/work.ts";

export interface TenantRow {
  id: string;
  name: string;
  created_at: number;
  archived_at: number | null;
}

export interface KeyRow {
  tenant: string;
  id: string;
  digest: string;
  name: string;
  operator: 0 | 1;
  scopes: string;
  agent_ids: string | null;
  environment_id: string | null;
  /** Null for one that counts against nothing but the rate of its tenant's keys. */
  rate_limits: string | null;
  created_by: string | null;
  created_at: number;
  expires_at: number | null;
  revoked_at: number | null;
}

/** What lets a browser stand for a key: a link that works once, or the cookie that it is exchanged for. */
export interface SignInRow {
  digest: string;
  kind: "link" | "cookie";
  tenant: string;
  key_id: string;
  created_at: number;
  expires_at: number;
}

/** It is deleted with its session. */
export interface WorkRow {
  tenant: string;
  id: string;
  environment_id: string;
  session_id: string;
  state: WorkState;
  metadata: string;
  created_at: number;
  /** No poll takes it before this. */
  offered_at: number;
  /** Of the last poll that took it: when, with which environment key, and the token that it was given. */
  polled_at: number | null;
  key_id: string | null;
  token_digest: string | null;
  ttl_seconds: number;
  /** Set from the poll until it has stopped. */
  lease_ends_at: number | null;
  acknowledged_at: number | null;
  started_at: number | null;
  heartbeat_at: number | null;
  stop_requested_at: number | null;
  stopped_at: number | null;
}

export interface IdentityTables {
  tenants: TenantRow;
  api_keys: KeyRow;
  sign_ins: SignInRow;
  work: WorkRow;
  /** Who has polled lately. `id` is the digest of what the worker calls itself. */
  workers: { tenant: string; environment_id: string; id: string; polled_at: number };
}
