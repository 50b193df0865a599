import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { DeliveryAttempt } from "../../protocol/webhooks.ts";
import type { Reader, Transaction } from "../store.ts";
import type { DeliveryRow } from "../tables/webhooks.ts";
import { type EndpointRef, ended, toEndpoint } from "./deliveries.ts";

/** An attempt holds a lease in its delivery's row. So servers share the outbox, and one that dies loses nothing of it. */

export type Leased = Readonly<DeliveryRow & { lease: string }>;

/** Each endpoint for which something is pending, and when that is due. A backlog adds nothing to the cost. */
export async function listAwaited({ db }: Reader): Promise<(EndpointRef & { due_at: number })[]> {
  const rows = await db
    .selectFrom("webhook_endpoints as endpoint")
    .select(["endpoint.tenant", "endpoint.id"])
    .select((row) =>
      row
        .selectFrom("webhook_deliveries")
        .select("due_at")
        .whereRef("tenant", "=", "endpoint.tenant")
        .whereRef("endpoint_id", "=", "endpoint.id")
        .where("due_at", "is not", null)
        .orderBy("due_at")
        .limit(1)
        .as("due_at"),
    )
    .execute();
  return rows.flatMap(({ due_at, ...endpoint }) => (due_at === null ? [] : [{ ...endpoint, due_at }]));
}

/** Takes the delivery that has been due for longest, if any is. */
export async function leaseDelivery(tx: Transaction, endpoint: EndpointRef, now: number): Promise<Leased | undefined> {
  const due = tx.db.selectFrom("webhook_deliveries").selectAll().where(toEndpoint(endpoint)).where("due_at", "<=", now);
  const first = due.orderBy("due_at").limit(1);
  const row = await (tx.locksRows ? first.forUpdate().skipLocked() : first).executeTakeFirst();
  if (!row) return undefined;
  const held = { lease: randomText(16), due_at: now + limits.webhookLeaseMs };
  await tx.db
    .updateTable("webhook_deliveries")
    .set(held)
    .where(toEndpoint(endpoint))
    .where("id", "=", row.id)
    .execute();
  return { ...row, ...held };
}

/** Records an attempt, unless its lease has passed to another. Without `retryAt`, the delivery ends with it. */
export async function settleDelivery(
  { db }: Transaction,
  { tenant, endpoint_id, id, lease, tries, attempts }: Leased,
  { attempt, retryAt, now }: { attempt: DeliveryAttempt; retryAt: number | undefined; now: number },
): Promise<void> {
  const kept = [...(JSON.parse(attempts) as DeliveryAttempt[]), attempt].slice(-limits.webhookAttemptsKeptMax);
  const recorded = db
    .updateTable("webhook_deliveries")
    .set({ attempts: JSON.stringify(kept), tries: tries + 1, lease: null })
    .where((row) => row.and({ tenant, endpoint_id, id, lease }));
  const query =
    retryAt === undefined
      ? recorded.set(ended(attempt.error === null ? "succeeded" : "failed", now))
      : // Its endpoint may have been disabled meanwhile.
        recorded.set((row) => ({
          due_at: row.case().when("status", "=", "pending").then(row.val(retryAt)).elseRef("due_at").end(),
        }));
  await query.execute();
}

/** At a start. A database with one writer has no other server, so no lease in it need be waited out. */
export async function freeOwnLeases({ db, locksRows }: Transaction, now: number): Promise<void> {
  if (locksRows) return;
  const all = db.updateTable("webhook_deliveries").set({ lease: null, due_at: now });
  await all.where("due_at", "is not", null).where("lease", "is not", null).execute();
}
