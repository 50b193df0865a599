import type { Priority } from "../../protocol/cluster.ts";

/** The columns of a session that the queue reads. */
export interface QueueColumns {
  /** When a brain should look at the session. It stays set while one is at work, so that a crash leaves it due. */
  due_at: number | null;
  /** Where that brain is, or was when it died or left. */
  node_id: string | null;
  priority: Priority;
  /** A remote agent works for it, so its brain takes no slot: that agent may be this installation, and need one. */
  is_delegating: 0 | 1;
}
