import { isDeepStrictEqual } from "node:util";
import type { Entry } from "../../protocol/entries.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { webhookEventTypes } from "../../protocol/webhook-types.ts";
import { type Announcement, announcementsOf, webhookEventOf } from "../../protocol/webhooks.ts";
import { eventsOf } from "../../session/events.ts";
import type { SessionState } from "../../session/state.ts";
import type { Transaction } from "../store.ts";
import { addDelivery } from "./deliveries.ts";
import { listeningEndpoints } from "./endpoints.ts";

/** Puts events in the outbox of each endpoint that wants them. They are sent if, and only if, the transaction commits. */
export async function announce(tx: Transaction, tenant: string, ...announcements: Announcement[]): Promise<void> {
  if (announcements.length === 0) return;
  const endpoints = await listeningEndpoints(tx, tenant);
  if (endpoints.length === 0) return;
  const now = Date.now();
  for (const announcement of announcements) {
    const event = webhookEventOf(announcement, newId("whe"), tenant, now);
    for (const { id, event_types } of endpoints)
      if (event_types?.some((type) => type === announcement.type) ?? true)
        await addDelivery(tx, { tenant, id }, event, limits.webhookRetryForMs);
  }
}

/** A step in mid-turn announces nothing, and so makes no query. */
export function announceEntries(tx: Transaction, session: SessionRef, entries: readonly Entry[], state: SessionState) {
  const viewpoint = { primary: state.primary, thread: state.primary, agentName: state.settings.agent.name };
  // A remote task's progress shows as `session.updated`, and changes nothing about the session.
  const told = entries.filter(({ fact }) => fact.type !== "delegation.progressed");
  const events = told.flatMap((entry) => eventsOf(entry, viewpoint));
  const primary = { id: session.id, thread: state.primary };
  return announce(tx, session.tenant, ...events.flatMap((event) => announcementsOf(event, primary)));
}

interface Resource {
  readonly type: string;
  readonly id: string;
  readonly vault_id?: string;
  readonly status?: string;
  readonly archived_at: string | null;
}

/** Announces that a resource was created, changed or deleted, if the API has an event for that. */
export async function announceChange(
  tx: Transaction,
  tenant: string,
  before: { body: string } | undefined,
  after: { body: string } | undefined,
): Promise<void> {
  const [was, is] = [before, after].map((row) => row && (JSON.parse(row.body) as Resource));
  const resource = is ?? was;
  if (!resource || isDeepStrictEqual({ ...was, updated_at: null }, { ...is, updated_at: null })) return;
  const type = webhookEventTypes.find((each) => each === `${resource.type}.${verbOf(was, is)}`);
  if (type) await announce(tx, tenant, { type, id: resource.id, vault_id: resource.vault_id });
}

function verbOf(was: Resource | undefined, is: Resource | undefined) {
  if (!was) return "created";
  if (!is) return "deleted";
  if (is.archived_at && !was.archived_at) return "archived";
  if (is.type === "deployment" && is.status !== was.status) return is.status === "paused" ? "paused" : "unpaused";
  return "updated";
}
