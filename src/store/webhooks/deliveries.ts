import type { ExpressionBuilder } from "kysely";
import { idPattern } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type {
  CountedEndpoint,
  DeliveryAttempt,
  DeliveryStatus,
  WebhookDelivery,
  WebhookEvent,
} from "../../protocol/webhooks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Schema } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import type { DeliveryRow } from "../tables/webhooks.ts";

export interface EndpointRef {
  readonly tenant: string;
  readonly id: string;
}

/** The condition that picks an endpoint's deliveries. */
export function toEndpoint({ tenant, id }: EndpointRef) {
  return (row: ExpressionBuilder<Schema, "webhook_deliveries">) => row.and({ tenant, endpoint_id: id });
}

function toDelivery(row: DeliveryRow): WebhookDelivery {
  return {
    type: "webhook_delivery",
    id: row.id,
    endpoint_id: row.endpoint_id,
    event: JSON.parse(row.event) as WebhookEvent,
    status: row.status,
    attempts: JSON.parse(row.attempts) as DeliveryAttempt[],
    next_attempt_at: row.due_at === null || row.lease ? null : timestamp(row.due_at),
    created_at: timestamp(row.created_at),
  };
}

function started(now: number, retryForMs: number) {
  return {
    status: "pending",
    tries: 0,
    retry_until: now + retryForMs,
    due_at: now,
    lease: null,
    expires_at: null,
  } as const;
}

export function ended(status: Exclude<DeliveryStatus, "pending">, now: number) {
  const keptMs = status === "failed" ? limits.webhookFailedKeptMs : limits.webhookSucceededKeptMs;
  return { status, due_at: null, expires_at: now + keptMs };
}

export async function addDelivery(
  tx: Transaction,
  endpoint: EndpointRef,
  event: WebhookEvent,
  retryForMs: number,
): Promise<WebhookDelivery> {
  const body = { id: event.id, text: JSON.stringify(event), now: Date.parse(event.created_at) };
  return toDelivery(await addBody(tx, endpoint, body, retryForMs));
}

export async function addBody(
  tx: Transaction,
  endpoint: EndpointRef,
  { id, text, now }: { id: string; text: string; now: number },
  retryForMs: number,
): Promise<DeliveryRow> {
  const key = { tenant: endpoint.tenant, endpoint_id: endpoint.id, id };
  const row = { ...key, created_at: now, event: text, attempts: "[]", ...started(now, retryForMs) };
  await tx.db.insertInto("webhook_deliveries").values(row).execute();
  tx.afterCommit(() => tx.store.signals.emit("delivery", endpoint));
  return row;
}

function rowsOf({ db }: Reader, endpoint: EndpointRef) {
  return db.selectFrom("webhook_deliveries").where(toEndpoint(endpoint));
}

export async function findDelivery(reader: Reader, endpoint: EndpointRef, id: string) {
  if (!idPattern.test(id)) return undefined;
  const row = await rowsOf(reader, endpoint).selectAll().where("id", "=", id).executeTakeFirst();
  return row && toDelivery(row);
}

export async function listDeliveries(
  reader: Reader,
  endpoint: EndpointRef,
  status: DeliveryStatus | undefined,
  listing: Listing,
): Promise<WebhookDelivery[]> {
  const all = rowsOf(reader, endpoint).selectAll();
  const query = byAge(status ? all.where("status", "=", status) : all, { ...listing, includeArchived: true });
  return (await query.execute()).map(toDelivery);
}

export async function countDeliveries(reader: Reader, endpoint: EndpointRef): Promise<CountedEndpoint["deliveries"]> {
  const count = async (status: DeliveryStatus) => {
    const query = rowsOf(reader, endpoint).select(({ fn }) => fn.countAll<number>().as("count"));
    return (await query.where("status", "=", status).executeTakeFirstOrThrow()).count;
  };
  return { pending: await count("pending"), failed: await count("failed") };
}

/** Starts afresh one delivery, unless it is being sent just now, or else a batch of failures. Returns how many. */
export async function replayDeliveries(
  tx: Transaction,
  endpoint: EndpointRef,
  which: { id: string } | { failedBefore: number },
  now: number,
): Promise<number> {
  const ids = rowsOf(tx, endpoint).select("id");
  const chosen =
    "id" in which
      ? ids.where("id", "=", which.id).where((row) => row("lease", "is", null).or("status", "<>", "pending"))
      : ids
          .where("status", "=", "failed")
          .where("expires_at", "<=", ended("failed", which.failedBefore).expires_at)
          .limit(limits.webhookBatchRows);
  const { numUpdatedRows } = await tx.db
    .updateTable("webhook_deliveries")
    .set(started(now, limits.webhookRetryForMs))
    .where(toEndpoint(endpoint))
    .where("id", "in", chosen)
    .executeTakeFirst();
  tx.afterCommit(() => tx.store.signals.emit("delivery", endpoint));
  return Number(numUpdatedRows);
}

/** An attempt that is under way keeps its lease, so its outcome is still recorded. */
export async function failPending({ db }: Transaction, endpoint: EndpointRef, now: number): Promise<void> {
  const all = db.updateTable("webhook_deliveries").set(ended("failed", now)).where(toEndpoint(endpoint));
  await all.where("status", "=", "pending").execute();
}

/** Drops one batch, and returns whether there may be more. */
export async function dropOldDeliveries({ db }: Transaction, now: number): Promise<boolean> {
  const key = ["tenant", "endpoint_id", "id"] as const;
  const old = db.selectFrom("webhook_deliveries").select(key).where("expires_at", "<=", now);
  const { numDeletedRows } = await db
    .deleteFrom("webhook_deliveries")
    .where("expires_at", "<=", now)
    .where((row) => row(row.refTuple(...key), "in", old.limit(limits.webhookBatchRows).$asTuple(...key)))
    .executeTakeFirst();
  return numDeletedRows >= limits.webhookBatchRows;
}
