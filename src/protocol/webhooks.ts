import { z } from "zod";
import type { A2aVersion } from "./a2a/wire.ts";
import type { SessionEvent } from "./events.ts";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";
import { timestamp } from "./time.ts";
import { type WebhookEventType, webhookEventTypes } from "./webhook-types.ts";

export const pingType = "webhook_endpoint.pinged";

/** Something that has happened to the resource `id`. */
export interface Announcement {
  readonly type: WebhookEventType | typeof pingType;
  readonly id: string;
  /** Of a thread's events. */
  readonly session_thread_id?: string;
  /** Of a credential's events. */
  readonly vault_id?: string;
}

/** The body of a request. It holds ids alone, and `data` has the resource's again as `<resource>_id`. */
export interface WebhookEvent {
  type: "event";
  id: string;
  created_at: string;
  data: Announcement & { organization_id: string; workspace_id: string };
}

export function webhookEventOf(announcement: Announcement, id: string, tenant: string, now: number): WebhookEvent {
  const [resource] = announcement.type.split(".");
  const data = {
    ...announcement,
    [`${resource}_id`]: announcement.id,
    organization_id: "drover",
    workspace_id: tenant,
  };
  return { type: "event", id, created_at: timestamp(now), data };
}

/** Webhooks have names of their own for the stream's events. */
const fromStream: Readonly<Record<string, WebhookEventType>> = {
  "session.status_running": "session.status_run_started",
  "session.status_idle": "session.status_idled",
  "session.status_rescheduled": "session.status_rescheduled",
  "session.status_terminated": "session.status_terminated",
  "session.updated": "session.updated",
  "session.thread_created": "session.thread_created",
  "session.thread_status_idle": "session.thread_idled",
  "session.thread_status_terminated": "session.thread_terminated",
  "span.outcome_evaluation_end": "session.outcome_evaluation_ended",
};

/** What an event of a session's stream announces. The session's own status speaks for its primary thread. */
export function announcementsOf(event: SessionEvent, { id, thread }: { id: string; thread: string }): Announcement[] {
  const type = fromStream[event.type];
  if (!type) return [];
  if (type.startsWith("session.thread_")) {
    const session_thread_id = ("session_thread_id" in event && event.session_thread_id) || thread;
    return session_thread_id === thread ? [] : [{ type, id, session_thread_id }];
  }
  const reason = event.type === "session.status_idle" && event.stop_reason.type;
  const isNamed = reason === "requires_action" || reason === "budget_reached";
  return [{ type, id }, ...(isNamed ? [{ type: `session.${reason}` as const, id }] : [])];
}

const url = z
  .string()
  .max(limits.webhookUrlCharsMax)
  .pipe(z.url({ protocol: /^https?$/, normalize: true, abort: true, error: "must be an http or https address" }))
  .refine((text) => !new URL(text).username && !new URL(text).password, "must not hold a user name or password");

export const endpointCreate = z.strictObject({
  url,
  description: field.description,
  event_types: z
    .array(z.enum(webhookEventTypes))
    .min(1, "must name at least one, or be null for all")
    .max(webhookEventTypes.length)
    .nullish(),
});

export const endpointUpdate = endpointCreate.partial().extend({ enabled: z.boolean().optional() });

export const secretRotation = z.strictObject({
  overlap_seconds: z
    .int()
    .min(0)
    .max(limits.webhookOverlapMsMax / 1000)
    .default(limits.webhookOverlapMs / 1000),
});

export interface WebhookEndpoint {
  type: "webhook_endpoint";
  id: string;
  url: string;
  description: string | null;
  /** Null is every type. */
  event_types: WebhookEventType[] | null;
  enabled: boolean;
  /** Requests are signed with the secret before the last rotation as well, until this time. */
  previous_secret_expires_at: string | null;
  created_at: string;
  updated_at: string;
}

/** Where a caller is told of its A2A task. */
export interface PushEndpoint extends WebhookEndpoint {
  push: {
    /** The caller's id for it. */
    name: string;
    invocation_id: string;
    session_id: string;
    key_id: string;
    version: A2aVersion;
    agent_url: string;
    /** Of its `Authorization` header. */
    scheme?: string;
  };
}

export interface CountedEndpoint extends WebhookEndpoint {
  deliveries: { pending: number; failed: number };
}

export interface IssuedEndpoint extends CountedEndpoint {
  /** Shown once. An idempotent repeat has null. */
  secret: string | null;
}

export const deliveryStatuses = ["pending", "succeeded", "failed"] as const;
export type DeliveryStatus = (typeof deliveryStatuses)[number];

export interface DeliveryAttempt {
  at: string;
  duration_ms: number;
  /** Null if no answer came. */
  http_status: number | null;
  /** Null if it succeeded. */
  error: string | null;
}

/** One event on its way to one endpoint. It has the event's id. */
export interface WebhookDelivery {
  type: "webhook_delivery";
  id: string;
  endpoint_id: string;
  event: WebhookEvent;
  status: DeliveryStatus;
  /** The latest ones, oldest first. */
  attempts: DeliveryAttempt[];
  next_attempt_at: string | null;
  created_at: string;
}
