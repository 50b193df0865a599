import type { Metadata } from "./fields.ts";

export type WorkState = "queued" | "starting" | "active" | "stopping" | "stopped";

/** A session's call for a worker of its self-hosted environment. */
export interface Work {
  type: "work";
  id: string;
  environment_id: string;
  data: { type: "session"; id: string };
  state: WorkState;
  metadata: Metadata;
  /** Only a poll fills it. */
  secret: string | null;
  created_at: string;
  acknowledged_at: string | null;
  started_at: string | null;
  latest_heartbeat_at: string | null;
  stop_requested_at: string | null;
  stopped_at: string | null;
}

export interface Lease {
  state: WorkState;
  last_heartbeat: string | null;
  lease_extended: boolean;
  ttl_seconds: number;
}

export interface WorkHeartbeat extends Lease {
  type: "work_heartbeat";
  last_heartbeat: string;
}

export interface WorkStats {
  type: "work_queue_stats";
  depth: number;
  pending: number;
  oldest_queued_at: string | null;
  workers_polling: number;
}
