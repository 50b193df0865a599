import { type Erased, type Erasure, erasedKinds, headText, type Kept, ownActor } from "../../protocol/audit.ts";
import { idPattern, newId } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { lockName } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { ErasureRow } from "../tables/audit.ts";
import { appendRecords, pseudonymOf } from "./trail.ts";

/** The record of erasures. Each is first an order, which outlasts a crash, and then its own receipt. */

export type ErasureRef = Pick<ErasureRow, "tenant" | "id">;

const parsed = ({ body }: { body: string }) => JSON.parse(body) as Erasure;

/** While one is under way for that user, it is that one. */
export async function orderErasure(
  tx: Transaction,
  { tenant, actor, now }: { tenant: string; actor: string; now: number },
  endUser: string,
): Promise<Erasure> {
  const pseudonym = await pseudonymOf(tx, tenant, endUser);
  const all = tx.db.selectFrom("erasures").select("body").where("completed_at", "is", null);
  const running = await all.where((row) => row.and({ tenant, pseudonym })).executeTakeFirst();
  if (running) return parsed(running);

  const id = newId("ers");
  const erasure: Erasure = {
    type: "erasure",
    id,
    status: "running",
    pseudonym,
    erased: Object.fromEntries(erasedKinds.map((kind) => [kind, 0])) as Erased,
    kept: { uploads: [], memories: [] },
    created_by: actor,
    created_at: timestamp(now),
    completed_at: null,
    head: null,
  };
  await tx.db
    .insertInto("erasures")
    .values({ tenant, id, pseudonym, created_at: now, body: JSON.stringify(erasure) })
    .execute();
  await appendRecords(tx, tenant, [{ type: "erasure.requested", subject: id, pseudonym, actor, at: now }]);
  tx.afterCommit(() => tx.store.signals.emit("erasure"));
  return erasure;
}

export async function findErasure({ db }: Reader, { tenant, id }: ErasureRef): Promise<Erasure | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = db.selectFrom("erasures").select("body");
  const row = await query.where((each) => each.and({ tenant, id })).executeTakeFirst();
  return row && parsed(row);
}

export async function listErasures({ db }: Reader, tenant: string, listing: Listing): Promise<Erasure[]> {
  const query = db.selectFrom("erasures").select("body").where("tenant", "=", tenant);
  return (await byAge(query, { ...listing, includeArchived: true }).execute()).map(parsed);
}

export function listRunning({ db }: Reader, limit: number): Promise<ErasureRow[]> {
  return db
    .selectFrom("erasures")
    .selectAll()
    .where("completed_at", "is", null)
    .orderBy("created_at")
    .limit(limit)
    .execute();
}

export function updateErasure({ db }: Transaction, { tenant, id }: ErasureRef) {
  return db.updateTable("erasures").where((row) => row.and({ tenant, id }));
}

export type Tally = Partial<Erased> & { readonly kept?: Partial<Kept> };

/** Adds to the receipt, in the transaction that erases, so that a crash counts nothing twice. */
export async function tally(tx: Transaction, ref: ErasureRef, more: Tally): Promise<void> {
  await lockName(tx, "erasure", ref.id);
  const erasure = await findErasure(tx, ref);
  if (!erasure) return;
  for (const kind of erasedKinds) erasure.erased[kind] += more[kind] ?? 0;
  for (const kind of ["uploads", "memories"] as const)
    erasure.kept[kind] = [...new Set([...erasure.kept[kind], ...(more.kept?.[kind] ?? [])])];
  await updateErasure(tx, ref)
    .set({ body: JSON.stringify(erasure) })
    .execute();
}

export async function completeErasure(tx: Transaction, ref: ErasureRef, now: number): Promise<void> {
  await lockName(tx, "erasure", ref.id);
  const erasure = await findErasure(tx, ref);
  if (erasure?.status !== "running") return;
  const { id: subject, pseudonym, erased, kept } = erasure;
  const detail = { ...erased, kept_uploads: kept.uploads.length, kept_memories: kept.memories.length };
  const head = await appendRecords(tx, ref.tenant, [
    { type: "erasure.completed", subject, pseudonym, detail, actor: ownActor, at: now },
  ]);
  const receipt: Erasure = {
    ...erasure,
    status: "completed",
    completed_at: timestamp(now),
    head: headText(head),
  };
  await updateErasure(tx, ref)
    .set({ completed_at: now, body: JSON.stringify(receipt) })
    .execute();
}
