import type { FetchOptions, JobWithMetadata, PgBoss } from "pg-boss";
import { type SessionRef, sessionKey } from "../../../protocol/ids.ts";
import { limits } from "../../../protocol/limits.ts";
import type { Store } from "../../store.ts";
import { turnOf } from "../figures.ts";
import { type Brains, type Lease, resumedRank, type Self, stopRank, type Taker } from "../queue.ts";
import { putTurn, queues, sendTurn, within } from "./boss.ts";
import { Holdings } from "./holdings.ts";
import { listJobless, type Survey } from "./reads.ts";

interface Parts {
  readonly store: Store;
  readonly boss: PgBoss;
  readonly self: Self;
  /** A job is to be given back. */
  readonly returned: () => void;
}

/** The turns that one node takes from pg-boss. */
export class Leases {
  readonly holdings: Holdings;
  readonly #parts: Parts;
  /** By session, with how far its inbox had come at the last look. */
  readonly #leased = new Map<string, { session: SessionRef; inboxSeq?: number }>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.holdings = new Holdings(parts.boss, queues.turns);
  }

  async takeStops(taker: Taker, { ready }: Survey): Promise<void> {
    const waiting = ready.reduce((sum, { stops }) => sum + stops, 0);
    const batchSize = Math.min(waiting, taker.room);
    if (batchSize > 0) await this.#fetch(taker, { batchSize, minPriority: stopRank });
  }

  /**
   * Takes what brings this node up to its part of all the work, and what the others have left for a while. Returns
   * whether another look is soon worth while.
   */
  async take(taker: Taker, { ready, activeTurns }: Survey, brains: Brains): Promise<boolean> {
    const { self } = this.#parts;
    const groups = ready.filter(({ queue, count }) => queue === queues.turns && count > 0);
    const total = (field: "count" | "overdue") => groups.reduce((sum, group) => sum + group[field], 0);
    const part = Math.ceil(((activeTurns + total("count")) * self.slots) / Math.max(brains.slots, self.slots));
    const atMost = Math.max(part - this.holdings.size, total("overdue"));
    const shares = taker.choose(new Map(groups.map(({ group, count }) => [group, count])), atMost);

    const tenants = groups.map(({ group }) => group);
    const takesAll = groups.every(({ group, count }) => shares.get(group) === count);
    const fetches =
      takesAll && groups.length > 0
        ? [{ batchSize: total("count") }]
        : Array.from(shares, ([tenant, batchSize]) => ({
            batchSize,
            ignoreGroups: tenants.filter((other) => other !== tenant),
          }));
    let isLeft = atMost < total("count");
    for (const options of fetches) {
      const taken = await this.#fetch(taker, { ...options, maxPriority: resumedRank });
      // Another node was quicker, and the slot may suit another tenant.
      isLeft ||= taken < options.batchSize;
    }
    return isLeft;
  }

  /** Finds the mail whose news was lost. */
  async checkMail(taker: Taker): Promise<void> {
    const { store, self } = this.#parts;
    const leased = [...this.#leased];
    if (leased.length === 0) return;
    const rows = await store.db
      .selectFrom("sessions")
      .select(["tenant", "id", "inbox_seq"])
      .where("due_at", "is not", null)
      .where("due_at", "<=", Date.now() + limits.clockSkewMs)
      .where("node_id", "=", self.id)
      .execute();
    const positions = new Map(rows.map((row) => [sessionKey(row), row.inbox_seq]));
    for (const [key, watched] of leased) {
      const inboxSeq = positions.get(key);
      if (inboxSeq === undefined || inboxSeq !== watched.inboxSeq) taker.mail(watched.session);
      watched.inboxSeq = inboxSeq;
    }
  }

  /** Gives a job to each session that is soon due and has none, as after a restore. Returns how many it found. */
  async mend(): Promise<number> {
    const { boss } = this.#parts;
    const now = Date.now();
    const jobless = await listJobless(boss, now, now + 2 * limits.queueMendEveryMs);
    let mended = 0;
    for (const turn of jobless.map(turnOf)) {
      // The session is not locked, so a job may be brought forward but never put off.
      if (turn.dueAt <= now) await putTurn(boss, turn);
      else if (!(await sendTurn(boss, turn))) continue;
      mended++;
    }
    return mended;
  }

  async #fetch(taker: Taker, options: FetchOptions): Promise<number> {
    const jobs = await this.#parts.boss.fetch<SessionRef>(queues.turns, { ...options, includeMetadata: true });
    for (const job of jobs) taker.run(this.#lease(job));
    return jobs.length;
  }

  #lease(job: JobWithMetadata<SessionRef>): Lease {
    const { boss, self, returned } = this.#parts;
    const session = job.data;
    const [key, watched] = [sessionKey(session), { session }];
    this.#leased.set(key, watched);
    return {
      session,
      node: self.id,
      waitedMs: Math.max(job.startedOn.getTime() - job.startAfter.getTime(), 0),
      isStop: job.priority === stopRank,
      lost: this.holdings.add(job),
      end: async (tx) => {
        await boss.deleteJob(queues.turns, job, within(tx));
        tx.afterCommit(() => this.holdings.forget(job));
      },
      giveBack: () => {
        if (this.#leased.get(key) === watched) this.#leased.delete(key);
        if (this.holdings.giveBack(job)) returned();
      },
    };
  }
}
