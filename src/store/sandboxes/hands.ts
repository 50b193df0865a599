import { idPattern } from "../../protocol/ids.ts";
import type { Announcement } from "../../protocol/joining.ts";
import { findLocked } from "../locks.ts";
import type { Reader, Transaction } from "../store.ts";
import type { HandRow } from "../tables/hands.ts";

/** The record of joined hands. They belong to the installation, and to no tenant. */

export interface HandRecord extends Readonly<Omit<HandRow, "body">> {
  readonly said: Announcement;
}

const toRecord = ({ body, ...row }: HandRow): HandRecord => ({ ...row, said: JSON.parse(body) as Announcement });

export async function listHands({ db }: Reader): Promise<HandRecord[]> {
  return (await db.selectFrom("hands").selectAll().orderBy("joined_at").orderBy("id").execute()).map(toRecord);
}

/** Given a transaction, it locks the row. */
export async function findHand(reader: Reader | Transaction, id: string): Promise<HandRecord | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = reader.db.selectFrom("hands").selectAll().where("id", "=", id);
  const row = await findLocked(reader, query);
  return row && toRecord(row);
}

/**
 * Returns nothing if the id is another key's, or a newer announcement is on record. A hand that is new begins behind, as
 * it may be one that was forgotten.
 */
export async function noteAnnouncement(
  { db }: Transaction,
  said: Announcement,
  fingerprint: string,
  now: number,
): Promise<HandRecord | undefined> {
  const news = { seen_at: now, sent_at: said.sent_at, body: JSON.stringify(said) };
  const row = await db
    .insertInto("hands")
    .values({ id: said.id, fingerprint, joined_at: now, drained_at: null, behind: 1, ...news })
    .onConflict((conflict) =>
      conflict
        .column("id")
        .doUpdateSet(news)
        .where("hands.fingerprint", "=", fingerprint)
        .where("hands.sent_at", "<", said.sent_at),
    )
    .returningAll()
    .executeTakeFirst();
  return row && toRecord(row);
}

export async function setDrained({ db }: Transaction, id: string, drained_at: number | null): Promise<void> {
  await db.updateTable("hands").set({ drained_at }).where("id", "=", id).execute();
}

export async function markBehind({ db }: Transaction, ids: readonly string[]): Promise<void> {
  await db
    .updateTable("hands")
    .set((row) => ({ behind: row("behind", "+", 1) }))
    .where("id", "in", ids)
    .execute();
}

/** Unless it has been passed over again since this record was read. */
export async function markCaughtUp({ db }: Transaction, { id, behind }: HandRecord): Promise<void> {
  await db
    .updateTable("hands")
    .set({ behind: 0 })
    .where((row) => row.and({ id, behind }))
    .execute();
}

/** Unless it has announced itself again since this record was read. */
export async function deleteIfSilent({ db }: Transaction, { id, seen_at }: HandRecord): Promise<void> {
  await db
    .deleteFrom("hands")
    .where((row) => row.and({ id, seen_at }))
    .execute();
}

export async function deleteHand({ db }: Transaction, id: string): Promise<void> {
  await db.deleteFrom("hands").where("id", "=", id).execute();
}
