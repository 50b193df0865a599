import { CompiledQuery, sql } from "kysely";
import { type SessionRef, sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { Unavailable } from "../protocol/unavailable.ts";
import { insertFromJson, insertMany } from "./insert-many.ts";
import type { Db, EntryRow, SessionRow } from "./schema.ts";

export interface PlainAppend {
  readonly session: SessionRef;
  readonly epoch: number;
  readonly columns: Pick<SessionRow, "progress" | "updated_at" | "logged_seq" | "status" | "is_delegating">;
  readonly rows: readonly EntryRow[];
}

interface Waiting extends PromiseWithResolvers<boolean> {
  readonly append: PlainAppend;
}

interface Writer {
  readonly db: Db;
  readonly locksRows: boolean;
}

type Statement = <T>(work: (tx: Writer) => Promise<T>) => Promise<T>;

/** The way of most steps into the log. Those of all sessions that come together are one transaction, in SQL that is written out. */
export class AppendGroups {
  readonly #statement: Statement;
  readonly #waiting: Waiting[] = [];
  #isSending = false;

  constructor(statement: Statement) {
    this.#statement = statement;
  }

  /**
   * Resolves to false, with nothing stored, if the epoch is old, the session's row is locked or the group was refused.
   * The caller then appends alone and learns which, so no session waits for another's lock or shares its failure.
   */
  offer(append: PlainAppend): Promise<boolean> {
    const waiting = { append, ...Promise.withResolvers<boolean>() };
    this.#waiting.push(waiting);
    if (!this.#isSending) this.#sendSoon();
    return waiting.promise;
  }

  #sendSoon(): void {
    this.#isSending = this.#waiting.length > 0;
    if (this.#isSending) setImmediate(() => void this.#send(this.#waiting.splice(0, limits.appendGroupMax)));
  }

  async #send(group: readonly Waiting[]): Promise<void> {
    try {
      const appends = group.map(({ append }) => append);
      const stored = await this.#statement((tx) => (tx.locksRows ? appendAtOnce : appendInTurn)(tx, appends));
      for (const { append, resolve } of group) resolve(stored.has(keyOf(append.session, append.epoch)));
    } catch (error) {
      // After an outage the commit may have happened, which each brain must find out before it tries again.
      if (error instanceof Unavailable) for (const { reject } of group) reject(error);
      else for (const { resolve } of group) resolve(false);
    }
    this.#sendSoon();
  }
}

/** A stale brain and its successor can be in one process, and so in one group. */
const keyOf = (session: SessionRef, epoch: number) => `${sessionKey(session)} ${epoch}`;

// The match on `epoch` is the epoch check.
const grow = `update sessions set progress = ?, updated_at = ?, logged_seq = ?, is_delegating = ?,
  status = case when archived_at is null then ? else status end where (tenant, id, epoch) = (?, ?, ?)`;

/** For SQLite, where a statement costs less to run than to build. */
async function appendInTurn(tx: Writer, appends: readonly PlainAppend[]): Promise<Set<string>> {
  const stored = new Set<string>();
  for (const { session, epoch, columns, rows } of appends) {
    const { progress, updated_at, logged_seq, is_delegating, status } = columns;
    const values = [progress, updated_at, logged_seq, is_delegating, status, session.tenant, session.id, epoch];
    if (!(await tx.db.executeQuery(CompiledQuery.raw(grow, values))).numAffectedRows) continue;
    await insertMany(tx, "entries", rows);
    stored.add(keyOf(session, epoch));
  }
  return stored;
}

/** For PostgreSQL, where a statement is a round trip. */
async function appendAtOnce({ db }: Writer, appends: readonly PlainAppend[]): Promise<Set<string>> {
  const given = appends.map(({ session: { tenant, id }, epoch, columns, rows }) => ({
    tenant,
    id,
    epoch,
    ...columns,
    rows,
  }));
  const entries = sql`(select entry.* from held, json_populate_recordset(null::entries, held.rows) as entry) as entries`;
  // The join on `epoch` is the epoch check.
  const { rows } = await sql<SessionRef & { epoch: number }>`
    with held as (
      select given.* from json_to_recordset(${JSON.stringify(given)}) as given (
        tenant text, id text, epoch bigint, progress text, updated_at bigint, logged_seq bigint, status text, is_delegating integer, rows json)
      join lateral (
        select from sessions where (tenant, id, epoch) = (given.tenant, given.id, given.epoch) for no key update skip locked) as locked on true),
    grown as (
      update sessions set progress = held.progress, updated_at = held.updated_at, logged_seq = held.logged_seq,
        is_delegating = held.is_delegating, status = case when archived_at is null then held.status else sessions.status end
      from held where (sessions.tenant, sessions.id) = (held.tenant, held.id)),
    added as (${insertFromJson("entries", appends[0]?.rows[0] ?? {}, entries)})
    select tenant, id, epoch from held`.execute(db);
  return new Set(rows.map((row) => keyOf(row, row.epoch)));
}
