import { digestOf } from "../../blobs/blobs.ts";
import type { Handoff, OfferClaims } from "../../protocol/handoff.ts";
import { idPattern, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Layers } from "../../protocol/tree.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { HandoffRow } from "../tables/handoffs.ts";
import { findLayers, hold } from "./trees.ts";

export type HandoffRecord = Readonly<Omit<HandoffRow, "claims"> & { claims: OfferClaims }>;

const toRecord = (row: HandoffRow): HandoffRecord => ({ ...row, claims: JSON.parse(row.claims) as OfferClaims });
const rowsOf = ({ db }: Reader, tenant: string) => db.selectFrom("handoffs").selectAll().where("tenant", "=", tenant);
const holderOf = ({ tenant, session_id, id }: HandoffRecord) => ({ tenant, holder: session_id, name: id });

/** The same occasion gives the same id, so that a handoff which is made again after a crash is the same one. */
export function handoffIdOf(...occasion: string[]): string {
  return `hoff_${digestOf(JSON.stringify(occasion)).slice(0, 32)}`;
}

export function handoffView(record: HandoffRecord): Handoff {
  const { id, session_id, direction, peer, extent, files, bytes, moved_blobs, moved_bytes } = record;
  const created_at = timestamp(record.created_at);
  const expires_at = timestamp(record.expires_at);
  const counts = { files, bytes, moved_blobs, moved_bytes };
  return { type: "handoff", id, session_id, direction, peer, extent, ...counts, created_at, expires_at };
}

/** Its files are kept beyond the offer's life, so that a later handoff need not move them again. */
export async function saveHandoff(tx: Transaction, record: HandoffRecord, layers: Layers): Promise<void> {
  const row = { ...record, claims: JSON.stringify(record.claims) };
  await tx.db
    .insertInto("handoffs")
    .values(row)
    .onConflict((conflict) =>
      conflict.columns(["tenant", "id"]).doUpdateSet({ expires_at: row.expires_at, claims: row.claims }),
    )
    .execute();
  await hold(tx, holderOf(record), layers);
  await tx.db
    .updateTable("holds")
    .set({ expires_at: Date.now() + limits.handoffKeptMs })
    .where((each) => each.and(holderOf(record)))
    .execute();
}

/** Undefined once they are no longer kept. */
export async function layersOfHandoff(reader: Reader, record: HandoffRecord): Promise<Layers | undefined> {
  const layers = await findLayers(reader, holderOf(record));
  const isEmpty = record.claims.trees.workspace.size === 0;
  return isEmpty || Object.keys(layers).length > 0 ? layers : undefined;
}

export async function findHandoff(reader: Reader, tenant: string, id: string): Promise<HandoffRecord | undefined> {
  if (!idPattern.test(tenant) || !idPattern.test(id)) return undefined;
  const row = await rowsOf(reader, tenant).where("id", "=", id).executeTakeFirst();
  return row && toRecord(row);
}

export async function findReceivedWith(reader: Reader, { tenant, id }: SessionRef, invocation_id: string) {
  const row = await rowsOf(reader, tenant)
    .where((each) => each.and({ session_id: id, invocation_id, direction: "received" }))
    .executeTakeFirst();
  return row && toRecord(row);
}

/** The last few between one key and one other installation, either way. */
export async function latestHandoffs(reader: Reader, tenant: string, between: { peer: string; key_id: string }) {
  const rows = await rowsOf(reader, tenant)
    .where((each) => each.and(between))
    .orderBy("created_at", "desc")
    .limit(limits.handoffsComparedMax)
    .execute();
  return rows.map(toRecord);
}

export async function listHandoffs(reader: Reader, { tenant, id }: SessionRef, listing: Listing): Promise<Handoff[]> {
  const query = rowsOf(reader, tenant).where("session_id", "=", id);
  return (await byAge(query, { ...listing, includeArchived: true }).execute()).map(toRecord).map(handoffView);
}

export async function countMoved({ db }: Transaction, { tenant, id }: HandoffRecord, blobs: number, bytes: number) {
  await db
    .updateTable("handoffs")
    .set((row) => ({ moved_blobs: row("moved_blobs", "+", blobs), moved_bytes: row("moved_bytes", "+", bytes) }))
    .where((row) => row.and({ tenant, id }))
    .execute();
}
