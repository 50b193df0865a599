import type { SessionRef } from "../../protocol/ids.ts";
import type { Reader, Transaction } from "../store.ts";

/** A session whose calls its hand is to forget, and its blobs too if it was deleted. */
export interface Disposal {
  readonly session: SessionRef;
  readonly blobs: boolean;
}

export async function orderDisposal(tx: Transaction, session: SessionRef, options: { blobs: boolean }): Promise<void> {
  const blobs = options.blobs ? 1 : 0;
  await tx.db
    .insertInto("disposals")
    .values({ tenant: session.tenant, session_id: session.id, blobs })
    .onConflict((conflict) => conflict.columns(["tenant", "session_id"]).doUpdateSet({ blobs }))
    .execute();
  tx.afterCommit(() => tx.store.signals.emit("disposal"));
}

export async function listDisposals({ db }: Reader, limit: number, after?: SessionRef): Promise<Disposal[]> {
  const rows = await db
    .selectFrom("disposals")
    .selectAll()
    .where((row) => row(row.refTuple("tenant", "session_id"), ">", row.tuple(after?.tenant ?? "", after?.id ?? "")))
    .orderBy("tenant")
    .orderBy("session_id")
    .limit(limit)
    .execute();
  return rows.map((row) => ({ session: { tenant: row.tenant, id: row.session_id }, blobs: row.blobs === 1 }));
}

/** Leaves the order in place if a deletion has widened it meanwhile. */
export async function completeDisposal({ db }: Transaction, { session, blobs }: Disposal): Promise<void> {
  await db
    .deleteFrom("disposals")
    .where("tenant", "=", session.tenant)
    .where("session_id", "=", session.id)
    .where("blobs", "=", blobs ? 1 : 0)
    .execute();
}

/** Whether any session of this end user's is still to be disposed of. */
export async function awaitsDisposal({ db }: Reader, tenant: string, pseudonym: string): Promise<boolean> {
  const theirs = db.selectFrom("audit_records").select("session_id");
  const found = await db
    .selectFrom("disposals")
    .select("session_id")
    .where("tenant", "=", tenant)
    .where(
      "session_id",
      "in",
      theirs.where((row) => row.and({ tenant, pseudonym, type: "session.deleted" })),
    )
    .limit(1)
    .executeTakeFirst();
  return found !== undefined;
}
