import type { Handoff, HandoffExtent } from "../../protocol/handoff.ts";

/** Its files are held by its session, under its id. */
export interface HandoffRow {
  tenant: string;
  id: string;
  session_id: string;
  /** The key that the session belongs to. */
  key_id: string;
  direction: Handoff["direction"];
  peer: string;
  extent: HandoffExtent;
  /** The task that it came with. */
  invocation_id: string | null;
  files: number;
  bytes: number;
  moved_blobs: number;
  moved_bytes: number;
  created_at: number;
  expires_at: number;
  /** The offer's claims. */
  claims: string;
}

export interface HandoffTables {
  handoffs: HandoffRow;
}
