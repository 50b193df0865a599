import { digestOf } from "../../blobs/blobs.ts";
import { idPattern, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Store, Transaction } from "../store.ts";
import type { WorkRow } from "../tables/identity.ts";

/** The work queues of self-hosted environments. An item changes only under its session's lock. */

export interface QueueRef {
  readonly tenant: string;
  readonly environment_id: string;
}

function itemsOf({ db }: Reader, { tenant, environment_id }: QueueRef) {
  return db.selectFrom("work").where((row) => row.and({ tenant, environment_id }));
}

export async function findWork(reader: Reader, queue: QueueRef, id: string): Promise<WorkRow | undefined> {
  return idPattern.test(id) ? itemsOf(reader, queue).selectAll().where("id", "=", id).executeTakeFirst() : undefined;
}

export function findWorkByToken({ db }: Reader, token: string): Promise<WorkRow | undefined> {
  return db.selectFrom("work").selectAll().where("token_digest", "=", digestOf(token)).executeTakeFirst();
}

export function listWork(reader: Reader, queue: QueueRef, listing: Listing): Promise<WorkRow[]> {
  return byAge(itemsOf(reader, queue).selectAll(), { ...listing, includeArchived: true }).execute();
}

/** Newest first. At most one of them has not stopped. */
export function workOfSession({ db }: Reader, { tenant, id }: SessionRef): Promise<WorkRow[]> {
  return db
    .selectFrom("work")
    .selectAll()
    .where((row) => row.and({ tenant, session_id: id }))
    .orderBy("created_at", "desc")
    .execute();
}

/** The oldest item that no poll has taken, or that one took by `reclaimBefore` and did not acknowledge. */
export function nextOffered(reader: Reader, queue: QueueRef, now: number, reclaimBefore: number) {
  return itemsOf(reader, queue)
    .selectAll()
    .where("state", "=", "queued")
    .where("offered_at", "<=", now)
    .where((row) => row.or([row("polled_at", "is", null), row("polled_at", "<=", reclaimBefore)]))
    .orderBy("created_at")
    .limit(1)
    .executeTakeFirst();
}

export function listLapsed(reader: Reader, queue: QueueRef, now: number): Promise<WorkRow[]> {
  return itemsOf(reader, queue)
    .selectAll()
    .where("state", "in", ["starting", "active", "stopping"])
    .where("lease_ends_at", "<=", now)
    .limit(limits.workBatchMax)
    .execute();
}

export async function saveWork({ db }: Transaction, work: WorkRow): Promise<void> {
  const { tenant: _tenant, id: _id, session_id: _session, ...changing } = work;
  await db
    .insertInto("work")
    .values(work)
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
}

export async function deleteWork({ db }: Transaction, { tenant, id }: WorkRow): Promise<void> {
  await db
    .deleteFrom("work")
    .where((row) => row.and({ tenant, id }))
    .execute();
}

export async function measureQueue(reader: Reader, queue: QueueRef, now: number) {
  const { queued, polled, oldest } = await itemsOf(reader, queue)
    .select(({ fn }) => [
      fn.countAll<number>().as("queued"),
      fn.count<number>("polled_at").as("polled"),
      fn.min<number | null>("created_at").as("oldest"),
    ])
    .where("state", "=", "queued")
    .executeTakeFirstOrThrow();
  const { workers } = await reader.db
    .selectFrom("workers")
    .select(({ fn }) => fn.countAll<number>().as("workers"))
    .where((row) => row.and(queue))
    .where("polled_at", ">", now - limits.workerSeenMs)
    .executeTakeFirstOrThrow();
  return { queued, polled, oldest, workers };
}

/** Most polls find the worker noted already, and commit nothing. */
export async function noteWorker(store: Store, queue: QueueRef, name: string, now: number): Promise<void> {
  const worker = { ...queue, id: digestOf(name) };
  const noted = await store.db
    .selectFrom("workers")
    .select("polled_at")
    .where((row) => row.and(worker))
    .executeTakeFirst();
  if (noted && now - noted.polled_at < limits.workerNoteEveryMs) return;
  await store.transaction(async ({ db }) => {
    await db
      .deleteFrom("workers")
      .where((row) => row.and(queue))
      .where("polled_at", "<=", now - limits.workerSeenMs)
      .execute();
    await db
      .insertInto("workers")
      .values({ ...worker, polled_at: now })
      .onConflict((conflict) => conflict.columns(["tenant", "environment_id", "id"]).doUpdateSet({ polled_at: now }))
      .execute();
  });
}
