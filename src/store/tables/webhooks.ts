import type { DeliveryStatus } from "../../protocol/webhooks.ts";

export interface DeliveryRow {
  tenant: string;
  endpoint_id: string;
  /** The event's. */
  id: string;
  created_at: number;
  /** The body of every attempt. */
  event: string;
  status: DeliveryStatus;
  attempts: string;
  /** The attempts since it was made or last replayed. */
  tries: number;
  retry_until: number;
  /** Set while it is pending. During an attempt, it is when that attempt's lease lapses. */
  due_at: number | null;
  /** Names the attempt that is under way. */
  lease: string | null;
  /** Set once it has ended. */
  expires_at: number | null;
}

export interface WebhookTables {
  /** `sealed` is null once the master key has been given up. */
  webhook_endpoints: {
    tenant: string;
    id: string;
    created_at: number;
    body: string;
    sealed: string | null;
    /** These are set for a task's push configuration, the last once the task has ended. */
    invocation_id: string | null;
    session_id: string | null;
    expires_at: number | null;
  };
  webhook_deliveries: DeliveryRow;
}
