import { idPattern } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import type { PushEndpoint, WebhookEndpoint } from "../../protocol/webhooks.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import { type EndpointRef, failPending } from "./deliveries.ts";

export interface StoredEndpoint extends EndpointRef {
  readonly endpoint: WebhookEndpoint & Partial<PushEndpoint>;
  /** Null once the master key has been given up. */
  readonly sealed: string | null;
}

const endpointIn = ({ body }: { body: string }) => JSON.parse(body) as WebhookEndpoint;

function allOf({ db }: Reader, tenant: string) {
  return db.selectFrom("webhook_endpoints").select("body").where("tenant", "=", tenant);
}

/** The tenant's own, without the push configurations of its callers. */
function rowsOf(reader: Reader, tenant: string) {
  return allOf(reader, tenant).where("invocation_id", "is", null);
}

/** Given a transaction, it locks the row. */
export async function findEndpoint(
  reader: Reader | Transaction,
  { tenant, id }: EndpointRef,
): Promise<StoredEndpoint | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = allOf(reader, tenant).select("sealed").where("id", "=", id);
  const row = await findLocked(reader, query);
  return row && { tenant, id, endpoint: endpointIn(row), sealed: row.sealed };
}

export async function listEndpoints(reader: Reader, tenant: string, listing: Listing): Promise<WebhookEndpoint[]> {
  return (await byAge(rowsOf(reader, tenant), { ...listing, includeArchived: true }).execute()).map(endpointIn);
}

export async function countEndpoints(reader: Reader, tenant: string): Promise<number> {
  return (await rowsOf(reader, tenant).execute()).length;
}

/** Those that are enabled. None of them can be disabled or deleted before the commit. */
export async function listeningEndpoints(tx: Transaction, tenant: string): Promise<WebhookEndpoint[]> {
  const query = rowsOf(tx, tenant);
  const rows = await (tx.locksRows ? query.forKeyShare() : query).execute();
  return rows.map(endpointIn).filter(({ enabled }) => enabled);
}

/** Nothing is ever pending for one that is disabled. */
export async function saveEndpoint(
  tx: Transaction,
  tenant: string,
  endpoint: StoredEndpoint["endpoint"],
  sealed: string | null,
): Promise<void> {
  const { id, created_at, updated_at, enabled, push } = endpoint;
  const changing = { body: JSON.stringify(endpoint), sealed };
  await tx.db
    .insertInto("webhook_endpoints")
    .values({
      tenant,
      id,
      created_at: Date.parse(created_at),
      invocation_id: push?.invocation_id,
      session_id: push?.session_id,
      ...changing,
    })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
  if (!enabled) await failPending(tx, { tenant, id }, Date.parse(updated_at));
}

/** Disables those of a tenant, or all of them once their secrets are lost. */
export async function disableEndpoints(
  tx: Transaction,
  which: { tenant: string } | "unsealable",
  now: number,
): Promise<void> {
  const all = tx.db.selectFrom("webhook_endpoints").selectAll().orderBy("id");
  const query = which === "unsealable" ? all : all.where("tenant", "=", which.tenant);
  const rows = await (tx.locksRows ? query.forUpdate() : query).execute();
  for (const row of rows) {
    const endpoint = { ...endpointIn(row), enabled: false, updated_at: timestamp(now) };
    await saveEndpoint(tx, row.tenant, endpoint, which === "unsealable" ? null : row.sealed);
  }
}

/** Its deliveries go with it. */
export async function deleteEndpoint({ db }: Transaction, { tenant, id }: EndpointRef): Promise<void> {
  await db.deleteFrom("webhook_endpoints").where("tenant", "=", tenant).where("id", "=", id).execute();
}
