import { setImmediate } from "node:timers/promises";
import { invalid, notFound } from "../../protocol/errors.ts";
import type { MemoryStore } from "../../protocol/memory.ts";
import { batchesOf } from "../batches.ts";
import { deleteResource, findResource } from "../catalog.ts";
import type { Reader, Transaction } from "../store.ts";
import { inStore, type StoreRef } from "./rows.ts";

/** The store's row is the lock for all that is in it. */
export async function lockMemoryStore(tx: Transaction, { tenant, storeId }: StoreRef): Promise<MemoryStore> {
  const store = await findResource(tx, "memory_stores", tenant, storeId);
  if (!store) throw notFound("memory store", storeId);
  return store;
}

export function requireWritable(store: MemoryStore): MemoryStore {
  if (store.archived_at) throw invalid(`Memory store ${store.id} is archived.`);
  return store;
}

export async function hasMemoryStores({ db }: Reader): Promise<boolean> {
  return (await db.selectFrom("memory_stores").select("id").limit(1).executeTakeFirst()) !== undefined;
}

/** How many versions the store has had. Undefined if there is no such store. */
export async function revisionOf({ db }: Reader, { tenant, storeId }: StoreRef): Promise<number | undefined> {
  const query = db.selectFrom("memory_stores").select("revision").where("tenant", "=", tenant);
  return (await query.where("id", "=", storeId).executeTakeFirst())?.revision;
}

/** With a `count`, the last of that many. */
export async function nextRevision(tx: Transaction, { tenant, storeId }: StoreRef, count = 1): Promise<number> {
  const { revision } = await tx.db
    .updateTable("memory_stores")
    .set((row) => ({ revision: row("revision", "+", count) }))
    .where("tenant", "=", tenant)
    .where("id", "=", storeId)
    .returning("revision")
    .executeTakeFirstOrThrow();
  tx.afterCommit(() => tx.store.signals.emit("memory"));
  return revision;
}

/** The replies that are kept for idempotency keys and tell of this store. They may quote its content. */
export function deleteReplies({ db }: Transaction, { tenant, storeId }: StoreRef) {
  return db.deleteFrom("idempotency_keys").where("tenant", "=", tenant).where("session_id", "=", storeId);
}

export async function deleteMemoryStore(tx: Transaction, ref: StoreRef): Promise<void> {
  // Taking words out of SQLite's index is slow, so requests are served between batches.
  const chunks = await tx.db.selectFrom("memory_chunks").select("n").where(inStore(ref)).execute();
  for (const batch of batchesOf(chunks.map(({ n }) => n))) {
    await tx.db.deleteFrom("memory_chunks").where("n", "in", batch).execute();
    await setImmediate();
  }
  for (const table of ["memories", "memory_versions", "vacated_paths"] as const)
    await tx.db.deleteFrom(table).where(inStore(ref)).execute();
  await deleteReplies(tx, ref).execute();
  await deleteResource(tx, "memory_stores", ref.tenant, ref.storeId);
}
