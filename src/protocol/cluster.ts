/** Nodes and queues, as the API shows them. */

export const roles = ["api", "brain"] as const;
export type Role = (typeof roles)[number];

/** Lowest first. A priority orders the turns of one tenant, and never those of two. */
export const priorities = ["low", "normal", "high"] as const;
export type Priority = (typeof priorities)[number];

export interface NodeView {
  readonly type: "node";
  /** New at each start. */
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly roles: readonly Role[];
  /** One that is `lost` fell silent without stopping. */
  readonly state: "ready" | "draining" | "stopped" | "lost";
  readonly version: string;
  readonly turns: { readonly running: number; readonly slots: number };
  readonly memory: { readonly bytes: number | null; readonly max_bytes: number | null };
  readonly started_at: string;
  readonly last_seen_at: string;
}

export interface TurnCounts {
  readonly waiting: number;
  readonly running: number;
  /** Of those that wait. It is 0 if none does. */
  readonly oldest_wait_ms: number;
}

export interface TurnFigures extends TurnCounts {
  /** Of all the nodes that take turns. */
  readonly slots: number;
  readonly waiting_max: number;
  readonly tenant_waiting_max: number | null;
  readonly tenant_running_max: number | null;
  readonly by_priority: Readonly<Record<Priority, TurnCounts>>;
  /** Those that have a turn, the busiest first. */
  readonly by_tenant: readonly (TurnCounts & { readonly tenant: string })[];
}

export interface JobView {
  readonly name: string;
  readonly state: "idle" | "waiting" | "running";
  /** Since when it has waited or run. */
  readonly since: string | null;
}

export interface QueuesView {
  readonly type: "queues";
  readonly turns: TurnFigures;
  readonly jobs: readonly JobView[];
}
