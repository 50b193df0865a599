import type { Generated } from "kysely";

interface DocumentRow {
  tenant: string;
  id: string;
  created_at: number;
  archived_at: number | null;
  body: string;
}

export interface KeyringRow {
  /** Says which master key opens it. */
  master_id: string;
  sealed: string;
  rotated_at: number | null;
}

export interface VaultTables {
  /** One row, which is the server's and no tenant's. */
  keyring: KeyringRow & { id: 1 };
  vaults: DocumentRow & { end_user: string | null };
  credentials: DocumentRow & {
    vault_id: string;
    /** Null once it is archived. */
    sealed: string | null;
    /** Whoever is refreshing its token. */
    refresher: string | null;
    /** No other refresh begins before this: the end of that lease, or of the pause after a failure. */
    refresh_after: Generated<number>;
  };
  /** `session_id` is a deployment's id for the tokens that it gives its sessions. */
  repository_tokens: { tenant: string; session_id: string; id: string; sealed: string };
}
