import { invalid, notFound } from "../../protocol/errors.ts";
import type { MemoryStore } from "../../protocol/memory.ts";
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

export async function nextRevision(tx: Transaction, { tenant, storeId }: StoreRef): Promise<number> {
  const { revision } = await tx.db
    .updateTable("memory_stores")
    .set((row) => ({ revision: row("revision", "+", 1) }))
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
  for (const table of ["memories", "memory_versions", "vacated_paths", "memory_chunks"] as const) {
    await tx.db.deleteFrom(table).where(inStore(ref)).execute();
  }
  await deleteReplies(tx, ref).execute();
  await deleteResource(tx, "memory_stores", ref.tenant, ref.storeId);
}
