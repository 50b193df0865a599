import assert from "node:assert";
import { setImmediate } from "node:timers/promises";
import type { BlobFolder } from "../blobs/blobs.ts";
import { type ChainedEntry, type Entry, entryFormat, type Fact } from "../protocol/entries.ts";
import { codeOf, OperatorError } from "../protocol/errors.ts";
import { entryIdOf, idPattern, type SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { isIntact, link } from "./chain.ts";
import { insertMany } from "./insert-many.ts";
import type { EntryRow } from "./schema.ts";
import type { Reader, Transaction } from "./store.ts";

export function blobFolderOf({ tenant, id }: SessionRef): BlobFolder {
  return [tenant, "sessions", id];
}

/** Chains entries onto `previous` and stores the large ones as blobs, which must be durable before a row names them. */
export async function toRows(
  { blobs }: Reader,
  session: SessionRef,
  previous: string,
  entries: readonly Entry[],
): Promise<EntryRow[]> {
  const rows: EntryRow[] = [];
  for (const entry of entries) {
    const { seq, id, format, at, thread, actor, source, fact } = entry;
    const payload = JSON.stringify(fact);
    const isLarge = Buffer.byteLength(payload) > limits.inlinePayloadBytesMax;
    const { salt, digest, hash } = link(session, rows.at(-1)?.hash ?? previous, entry, payload);
    rows.push({
      tenant: session.tenant,
      session_id: session.id,
      seq,
      id,
      format,
      at,
      thread,
      actor,
      source,
      type: fact.type,
      payload: isLarge ? null : payload,
      blob: isLarge ? await blobs.put(blobFolderOf(session), Buffer.from(payload)) : null,
      salt,
      digest,
      hash,
    });
  }
  return rows;
}

export function insertRows(tx: Transaction, rows: readonly EntryRow[]): Promise<void> {
  return insertMany(tx, "entries", rows);
}

export interface LogRange {
  /** Positions, both inclusive. */
  readonly from?: number;
  readonly to?: number;
  readonly type?: Fact["type"];
  readonly thread?: string;
  /** With `thread`: entries of these types are read whichever thread they belong to. */
  readonly shared?: readonly Fact["type"][];
  readonly order?: "asc" | "desc";
}

function entriesOf({ db }: Reader, { tenant, id }: SessionRef) {
  return db.selectFrom("entries").where("tenant", "=", tenant).where("session_id", "=", id);
}

/** Reads a stretch of the log a batch at a time, so that a reader who stops early has not paid for the rest. */
export async function* readLog(
  reader: Reader,
  session: SessionRef,
  range: LogRange = {},
): AsyncGenerator<ChainedEntry> {
  for await (const rows of readRows(reader, session, range))
    for (const row of rows) yield toEntry(row, row.payload ?? (await readBlob(reader, session, row)));
}

/** The same stretch, as it is stored. */
export async function* readRows(reader: Reader, session: SessionRef, range: LogRange = {}): AsyncGenerator<EntryRow[]> {
  let { from = 1, to = 2 ** 31 - 1 } = range;
  const { order = "asc", type, thread, shared } = range;
  while (true) {
    const rows = await entriesOf(reader, session)
      .selectAll()
      .where("seq", ">=", from)
      .where("seq", "<=", to)
      .$if(type !== undefined, (query) => query.where("type", "=", type as Fact["type"]))
      .$if(thread !== undefined, (query) =>
        query.where((eb) => eb.or([eb("thread", "=", thread ?? ""), ...(shared ? [eb("type", "in", shared)] : [])])),
      )
      .orderBy("seq", order)
      .limit(limits.logBatchEntries)
      .execute();
    yield rows;
    const last = rows[limits.logBatchEntries - 1];
    if (!last) return;
    if (order === "asc") from = last.seq + 1;
    else to = last.seq - 1;
    // SQLite answers at once, so without this a long log would hold up every other session.
    await setImmediate();
  }
}

/** A row's fact as text, or nothing if that is gone or is not what was logged. */
export async function intactPayload(reader: Reader, session: SessionRef, row: EntryRow): Promise<string | undefined> {
  const lost = (error: unknown) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error));
  const payload = row.payload ?? (row.blob ? await readBlob(reader, session, row).catch(lost) : undefined);
  return payload !== undefined && isIntact(row, payload) ? payload : undefined;
}

/** The entry that an event is a view of. The search runs backwards, since clients mostly ask about recent events. */
export async function findEntry(reader: Reader, session: SessionRef, eventId: string): Promise<Entry | undefined> {
  if (!idPattern.test(eventId)) return undefined;
  const row = await entriesOf(reader, session)
    .selectAll()
    .where("id", "=", entryIdOf(eventId))
    .orderBy("seq", "desc")
    .limit(1)
    .executeTakeFirst();
  return row && toEntry(row, row.payload ?? (await readBlob(reader, session, row)));
}

/** The position of the last entry, or 0 if the session is gone. */
export async function logEnd(reader: Reader, session: SessionRef): Promise<number> {
  const row = await entriesOf(reader, session).select("seq").orderBy("seq", "desc").limit(1).executeTakeFirst();
  return row?.seq ?? 0;
}

async function readBlob({ blobs }: Reader, session: SessionRef, { blob }: EntryRow): Promise<string> {
  assert(blob, "an entry has a payload or a blob");
  return (await blobs.get(blobFolderOf(session), blob)).toString();
}

function toEntry(row: EntryRow, payload: string): ChainedEntry {
  const { seq, id, format, at, thread, actor, source, salt, digest, hash } = row;
  if (format > entryFormat) throw new OperatorError(`Entry ${id} was written by a newer Drover: upgrade this one.`);
  return { seq, id, format, at, thread, actor, source, fact: JSON.parse(payload) as Fact, salt, digest, hash };
}
