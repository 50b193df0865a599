import assert from "node:assert";
import { sql } from "kysely";
import type { Entry } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SessionStatus } from "../protocol/session.ts";
import { activityOf, asksOf } from "../session/attention.ts";
import { progressOf, statusOf } from "../session/progress.ts";
import type { SessionState } from "../session/state.ts";
import { saveApprovals } from "./approvals.ts";
import { holdCheckpoints } from "./checkpoints.ts";
import { saveDelegations } from "./delegations.ts";
import { orderDisposal } from "./disposals.ts";
import { readInbox, type WaitingItem } from "./inbox.ts";
import { advanceInvoked } from "./invoked.ts";
import { setActivity } from "./listings.ts";
import { insertRows, toRows } from "./log.ts";
import { replay } from "./replay.ts";
import { removeUser } from "./sandboxes.ts";
import { findSession, updateSession } from "./sessions.ts";
import { saveSnapshot } from "./snapshots.ts";
import type { Store, Transaction } from "./store.ts";
import { announceEntries } from "./webhooks/announce.ts";

/** A newer brain has claimed the session, or it was deleted. */
export class StaleClaim extends Error {}

export interface Batch {
  readonly entries: readonly Entry[];
  /** The ids of those that came from the inbox. They leave it in the same transaction. */
  readonly taken: readonly string[];
  /** The state after the last. */
  readonly state: SessionState;
}

/** The right to append to one session's log. Claiming again takes it from whoever held it. */
export class Claim {
  readonly session: SessionRef;
  readonly epoch: number;
  readonly #store: Store;
  #lastHash: string;
  #inboxSeen: number;
  /** The state that the views across sessions have been told of. */
  #shown: SessionState;

  private constructor(
    store: Store,
    session: SessionRef,
    row: { epoch: number; inbox_seq: number },
    last: { hash: string; state: SessionState },
  ) {
    this.#store = store;
    this.session = session;
    this.epoch = row.epoch;
    this.#inboxSeen = row.inbox_seq;
    this.#lastHash = last.hash;
    this.#shown = last.state;
  }

  static async take(store: Store, session: SessionRef) {
    const { row, inbox } = await store.transaction(async (tx) => ({
      row: await updateSession(tx, session)
        .set((column) => ({ epoch: column("epoch", "+", 1) }))
        .returning(["epoch", "inbox_seq"])
        .executeTakeFirst(),
      inbox: await readInbox(tx, session),
    }));
    if (!row) throw new StaleClaim();
    // No older brain can append from here on, so the log holds still.
    const replayed = await replay(store, session);
    if (!replayed) throw new StaleClaim();
    return { claim: new Claim(store, session, row, replayed), state: replayed.state, inbox };
  }

  /** The inbox items that have come since the last look. A brain is also sent to look when its session is deleted. */
  async newItems(): Promise<WaitingItem[]> {
    const items = await readInbox(this.#store, this.session, this.#inboxSeen);
    if (items.length === 0 && !(await findSession(this.#store, this.session))) throw new StaleClaim();
    this.#inboxSeen = items.at(-1)?.seq ?? this.#inboxSeen;
    return items;
  }

  async append({ entries, taken, state }: Batch): Promise<void> {
    const { session } = this;
    const rows = await toRows(this.#store, session, this.#lastHash, entries);
    const last = rows.at(-1);
    assert(last?.seq === state.seq, "the state is that after the last entry");
    const progress = progressOf(state);

    await this.#store.transaction(async (tx) => {
      // This is the epoch check. It also locks the row, so nothing joins the inbox before the commit.
      const columns = { progress: JSON.stringify(progress), updated_at: last.at, logged_seq: last.seq };
      // A session that is being terminated reads so while its turn winds down.
      const status = sql<SessionStatus>`case when archived_at is null then ${progress.status} else status end`;
      const { numUpdatedRows } = await this.#update(tx)
        .set({ ...columns, status })
        .executeTakeFirst();
      if (numUpdatedRows === 0n) throw new StaleClaim();
      await insertRows(tx, rows);
      if (taken.length > 0) {
        await tx.db
          .deleteFrom("inbox")
          .where("tenant", "=", session.tenant)
          .where("session_id", "=", session.id)
          .where("id", "in", taken)
          .execute();
      }
      const hasAsks = asksOf(state).length > 0 || asksOf(this.#shown).length > 0;
      // A step in mid-turn changes nothing that a list shows, and pays for none of this.
      if (hasAsks || state.status !== "running" || this.#shown.status !== "running") {
        const waiting = (await readInbox(tx, session)).map((item) => item.change);
        const seen = statusOf(progress, waiting);
        if (seen !== progress.status) await this.#update(tx).set({ status: seen }).execute();
        await setActivity(tx, session, activityOf(state, seen));
        if (hasAsks) await saveApprovals(tx, session, state, waiting);
      }
      await saveDelegations(tx, session, entries, state);
      if (state.settings.is_invoked) await advanceInvoked(tx, session, entries, state);
      await announceEntries(tx, session, entries, state);
      await holdCheckpoints(tx, session, entries, state.settings);
      if (progress.status === "terminated") {
        await removeUser(tx, session);
        await orderDisposal(tx, session, { blobs: false });
      }
      if (entries.some(({ seq, fact }) => seq % limits.snapshotEveryEntries === 0 || fact.type === "session.rewound"))
        await saveSnapshot(tx, session, { state, hash: last.hash });
      tx.afterCommit(() => {
        this.#store.hints.publish(session, { type: "appended", entries });
        this.#store.signals.emit("logged", entries);
      });
    });
    this.#lastHash = last.hash;
    this.#shown = state;
  }

  /**
   * Lets go until `dueAt`, or until the next inbox item. Returns false, and keeps the session due, if an item has come
   * that this brain has not seen: the same row lock orders this against `enqueue`, so none is ever stranded.
   */
  release(dueAt: number | null): Promise<boolean> {
    return this.#store.transaction(async (tx) => {
      const query = this.#update(tx).set((column) => ({
        due_at: column.case().when("inbox_seq", "=", this.#inboxSeen).then(column.val(dueAt)).elseRef("due_at").end(),
      }));
      const row = await query.returning("inbox_seq").executeTakeFirst();
      if (!row) throw new StaleClaim();
      return row.inbox_seq === this.#inboxSeen;
    });
  }

  #update(tx: Transaction) {
    return updateSession(tx, this.session).where("epoch", "=", this.epoch);
  }
}

export interface DueSession extends SessionRef {
  readonly due_at: number;
}

/** Sessions that want a brain, now or later, soonest first. */
export function listDue({ db }: Store, limit: number): Promise<DueSession[]> {
  return db
    .selectFrom("sessions")
    .select(["tenant", "id", "due_at"])
    .where("due_at", "is not", null)
    .orderBy("due_at")
    .limit(limit)
    .$narrowType<{ due_at: number }>()
    .execute();
}
