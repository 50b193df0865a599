import assert from "node:assert";
import { setTimeout } from "node:timers/promises";
import { type ExpressionBuilder, type RawBuilder, sql } from "kysely";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SessionStatus } from "../protocol/session.ts";
import { Unavailable } from "../protocol/unavailable.ts";
import { progressOf } from "../session/progress.ts";
import type { SessionState } from "../session/state.ts";
import type { PlainAppend } from "./append-groups.ts";
import { type Batch, followUp, type Growth, isPlain } from "./follow-ups.ts";
import { readInbox, type WaitingItem } from "./inbox.ts";
import { insertFromJson } from "./insert-many.ts";
import { insertRows, toRows } from "./log.ts";
import { type Lease, resumedRank } from "./queue/queue.ts";
import type { EntryRow, Schema } from "./schema.ts";
import { replay } from "./sessions/replay.ts";
import { updateSession } from "./sessions/sessions.ts";
import type { Store, Transaction } from "./store.ts";

/** A newer brain has claimed the session, or it was deleted. */
export class StaleClaim extends Error {}

interface Holder {
  /** It ends in the transaction in which the claim is released. */
  readonly lease?: Lease;
  /** Ends a wait for a store that is out of reach. */
  readonly signal?: AbortSignal;
}

/** A brain lets go until then, or until the next inbox item. */
export interface Rest {
  readonly dueAt: number | null;
}

/** The right to append to one session's log. Claiming again takes it from whoever held it. */
export class Claim {
  readonly session: SessionRef;
  readonly epoch: number;
  readonly #store: Store;
  readonly #holder: Holder;
  #last: { readonly hash: string; readonly state: SessionState };
  #inboxSeen: number;
  #isDelegating: boolean;

  private constructor(
    store: Store,
    session: SessionRef,
    holder: Holder,
    row: { epoch: number; inbox_seq: number; is_delegating: number },
    last: { hash: string; state: SessionState },
  ) {
    this.#store = store;
    this.session = session;
    this.#holder = holder;
    this.epoch = row.epoch;
    this.#inboxSeen = row.inbox_seq;
    this.#isDelegating = row.is_delegating === 1;
    this.#last = last;
  }

  static async take(store: Store, session: SessionRef, holder: Holder = {}) {
    const { lease } = holder;
    const now = Date.now();
    // This waits for the lock of whoever is adding to the inbox, so what is read next holds all that woke the session.
    // It needs no fsync of its own: a power cut that loses the new epoch ends this brain too.
    const row = await store.statement(
      (tx) =>
        updateSession(tx, session)
          .set((column) => ({ epoch: column("epoch", "+", 1) }))
          .$if(lease !== undefined, (query) =>
            query.set({ node_id: lease?.node, due_at: sql`case when due_at < ${now} then due_at else ${now} end` }),
          )
          .returning(["epoch", "inbox_seq", "priority", "is_delegating"])
          .executeTakeFirst(),
      "with_next",
    );
    if (!row) {
      if (lease) await store.transaction((tx) => lease.end(tx));
      throw new StaleClaim();
    }
    if (lease) store.signals.emit("admitted", lease.waitedMs, row.priority);
    // No older brain can append from here on, so the log holds still.
    const [inbox, replayed] = await Promise.all([readInbox(store, session), replay(store, session)]);
    if (!replayed) throw new StaleClaim();
    const inbox_seq = Math.max(row.inbox_seq, inbox.at(-1)?.seq ?? 0);
    return { claim: new Claim(store, session, holder, { ...row, inbox_seq }, replayed), state: replayed.state, inbox };
  }

  /** Whether a remote agent works for the session, as of the last entry. */
  get isDelegating(): boolean {
    return this.#isDelegating;
  }

  /** The inbox items that have come since the last look. A brain is also sent to look when its session is deleted. */
  newItems(): Promise<WaitingItem[]> {
    return this.#patiently(async () => {
      const items = await readInbox(this.#store, this.session, this.#inboxSeen);
      if (items.length === 0) await this.#ownRow();
      this.#inboxSeen = items.at(-1)?.seq ?? this.#inboxSeen;
      return items;
    });
  }

  /** Given a `rest`, it also releases the claim in the same commit, and returns what `release` would. */
  async append(batch: Batch, rest?: Rest): Promise<boolean> {
    const { session } = this;
    const { entries, state } = batch;
    const rows = await this.#patiently(() => toRows(this.#store, session, this.#last.hash, entries));
    const last = rows.at(-1);
    assert(last?.seq === state.seq, "the state is that after the last entry");
    const growth = { ...batch, before: this.#last.state, progress: progressOf(state), hash: last.hash };

    const isReleased = await this.#patiently(async (isRepeat) => {
      // A commit whose answer was lost may have happened. Locking the row waits for one that is still under way.
      const found = isRepeat && (await this.#store.statement((tx) => this.#ownRow(tx)));
      if (found && found.logged_seq === last.seq) return !!rest && found.node_id === null;
      if (!rest && isPlain(growth)) {
        const isStored = await this.#store.appends.offer({
          session,
          epoch: this.epoch,
          columns: columnsOf(growth),
          rows,
        });
        return !isStored && this.#store.statement((tx) => this.#grow(tx, growth, rows));
      }
      return this.#store.transaction(async (tx) => {
        const mayRest = await this.#grow(tx, growth, rows, rest);
        await followUp(tx, session, growth);
        if (rest && mayRest) await this.#leave(tx, rest);
        return mayRest;
      });
    });
    this.#last = { hash: last.hash, state };
    this.#isDelegating = growth.progress.isDelegating;
    this.#store.hints.publish(session, { type: "appended", entries });
    this.#store.signals.emit("logged", entries, { session, before: growth.before });
    return isReleased;
  }

  /**
   * Lets go until `dueAt`, or until the next inbox item. Returns false, and keeps the session due, if an item has come
   * that this brain has not seen: the same row lock orders this against `enqueue`, so none is ever stranded.
   */
  release(dueAt: number | null): Promise<boolean> {
    return this.#store.transaction(async (tx) => {
      const row = await this.#update(tx).set(this.#resting({ dueAt })).returning("inbox_seq").executeTakeFirst();
      if (!row) throw new StaleClaim();
      if (row.inbox_seq !== this.#inboxSeen) return false;
      await this.#leave(tx, { dueAt });
      return true;
    });
  }

  /** Adds the entries, in one statement where a statement is a round trip. Returns whether the brain may now rest. */
  async #grow(tx: Transaction, growth: Growth, rows: readonly EntryRow[], rest?: Rest): Promise<boolean> {
    const { status, is_delegating, ...columns } = columnsOf(growth);
    // This is the epoch check. It also locks the row, so nothing joins the inbox before the commit.
    const check = this.#update(tx)
      .set({
        ...columns,
        // A session that is being terminated reads so while its turn winds down.
        status: sql<SessionStatus>`case when archived_at is null then ${status} else status end`,
        ...(growth.progress.isDelegating !== this.#isDelegating && { is_delegating }),
      })
      .set(rest ? this.#resting(rest) : {})
      .returning("inbox_seq");
    const row = tx.locksRows ? await insertAfter(tx, sql`${check}`, rows) : await check.executeTakeFirst();
    if (!row) throw new StaleClaim();
    if (!tx.locksRows) await insertRows(tx, rows);
    return !!rest && row.inbox_seq === this.#inboxSeen;
  }

  /** The columns of a session that has been let go, unless its inbox has grown. */
  #resting({ dueAt }: Rest) {
    return (column: ExpressionBuilder<Schema, "sessions">) => {
      const ifAllSeen = column.case().when("inbox_seq", "=", this.#inboxSeen);
      return {
        due_at: ifAllSeen.then(column.val(dueAt)).elseRef("due_at").end(),
        node_id: ifAllSeen.then(column.lit(null)).elseRef("node_id").end(),
      };
    };
  }

  async #leave(tx: Transaction, { dueAt }: Rest): Promise<void> {
    await this.#holder.lease?.end(tx);
    if (dueAt !== null) await this.#store.queue?.put(tx, { session: this.session, dueAt, rank: resumedRank });
  }

  #update(tx: Transaction) {
    return updateSession(tx, this.session).where("epoch", "=", this.epoch);
  }

  async #ownRow(tx?: Transaction) {
    const { tenant, id } = this.session;
    const row = await (tx ?? this.#store).db
      .selectFrom("sessions")
      .select(["logged_seq", "node_id"])
      .where((column) => column.and({ tenant, id, epoch: this.epoch }))
      .$if(!!tx?.locksRows, (query) => query.forUpdate())
      .executeTakeFirst();
    if (!row) throw new StaleClaim();
    return row;
  }

  /** A brain holds outcomes that nobody else has, so it waits out an outage rather than leave them. */
  async #patiently<T>(work: (isRepeat: boolean) => Promise<T>): Promise<T> {
    const { signal } = this.#holder;
    const deadline = performance.now() + limits.storeRetryForMs;
    for (let isRepeat = false; ; isRepeat = true) {
      try {
        return await work(isRepeat);
      } catch (error) {
        if (!(error instanceof Unavailable) || !signal || signal.aborted || performance.now() > deadline) throw error;
      }
      await setTimeout(limits.storeRetryMs);
    }
  }
}

function columnsOf({ state, progress }: Growth): PlainAppend["columns"] {
  return {
    progress: JSON.stringify(progress),
    updated_at: state.at,
    logged_seq: state.seq,
    status: progress.status,
    is_delegating: progress.isDelegating ? 1 : 0,
  };
}

/** For PostgreSQL: the rows go in only if `check` returns one. The text is the same however many they are. */
async function insertAfter(tx: Transaction, check: RawBuilder<unknown>, rows: readonly EntryRow[]) {
  const source = sql`json_populate_recordset(null::entries, ${JSON.stringify(rows)}) where exists (select from checked)`;
  const result = await sql<{ inbox_seq: number }>`
    with checked as (${check}), added as (${insertFromJson("entries", rows[0] ?? {}, source)})
    select inbox_seq from checked`.execute(tx.db);
  return result.rows[0];
}
