import { hostname } from "node:os";
import type { JobView, NodeView } from "../../protocol/cluster.ts";
import { type SessionRef, sessionKey } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Store } from "../store.ts";
import { Alarm } from "./alarm.ts";
import { Door } from "./door.ts";
import { Errand } from "./errand.ts";
import { countsOf, listDue, tallyTurns, turnOf } from "./figures.ts";
import { Line } from "./line.ts";
import {
  type Bounds,
  type Brains,
  type Queue,
  resumedRank,
  type Self,
  type SharedWork,
  stopRank,
  type Taker,
  type Turn,
  type Writer,
} from "./queue.ts";

export interface LocalParts {
  readonly store: Store;
  readonly self: Self;
  readonly bounds: Bounds;
  /** It would end in the middle of what the last process left, so it wakes only the sessions that it is asked to change. */
  readonly isBrief: boolean;
  readonly report: Report;
}

/** The queue of one machine. It is in memory, and is made again from the store at each start. */
export class LocalQueue implements Queue {
  readonly bounds: Bounds;
  readonly brains: Brains;
  readonly #parts: LocalParts;
  readonly #door: Door;
  readonly #lines = new Map<string, Line>();
  /** The sessions that are leased, each with the turn that has come for it meanwhile. */
  readonly #leased = new Map<string, Turn | undefined>();
  readonly #work = new Map<string, JobView>();
  /** One timer serves all the sessions that wait on time. Their due times are in the store. */
  readonly #alarm = new Alarm(() => void this.#sweep());
  readonly #startedAt = new Date().toISOString();
  #taker: Taker | undefined;
  #isDraining = false;

  constructor(parts: LocalParts) {
    this.#parts = parts;
    this.bounds = parts.bounds;
    this.brains = { ids: [parts.self.id], slots: parts.self.slots };
    this.#door = new Door(parts.bounds);
    parts.store.signals.on("due", (session) => {
      if (this.#leased.has(sessionKey(session))) this.#taker?.mail(session);
      else this.#ensure({ session, dueAt: Date.now(), rank: resumedRank });
      this.look();
    });
  }

  admit(tx: Writer, session: SessionRef): Promise<void> {
    return this.#door.admit(tx, session, this.brains);
  }

  async put(tx: Writer, turn: Turn): Promise<void> {
    tx.afterCommit(() => {
      if (turn.dueAt > Date.now()) return this.#sweepAt(turn.dueAt);
      this.#add(turn);
      this.look();
    });
  }

  share(name: string, run: () => Promise<void>): SharedWork {
    const show = (since: string | null) => this.#work.set(name, { name, state: since ? "running" : "idle", since });
    const errand = new Errand(async () => {
      if (!this.#work.has(name)) return;
      show(timestamp(Date.now()));
      await run();
      if (this.#work.has(name)) show(null);
    }, this.#parts.report);
    show(null);
    return { ask: errand.ask, [Symbol.dispose]: () => void this.#work.delete(name) };
  }

  start(taker: Taker): void {
    this.#taker = taker;
    this.#sweepAt(0);
    this.look();
  }

  look(): void {
    const taker = this.#taker;
    if (!taker?.free || this.#isDraining) return;
    const waiting = new Map(Array.from(this.#lines, ([tenant, line]) => [tenant, line.size]));
    for (const [tenant, count] of taker.choose(waiting)) {
      const line = this.#lineOf(tenant);
      for (const turn of line.take(count)) this.#lease(turn, taker);
      if (line.size === 0) this.#lines.delete(tenant);
    }
  }

  drain(): void {
    this.#isDraining = true;
    this.#alarm[Symbol.dispose]();
  }

  async nodes(): Promise<NodeView[]> {
    const { store, self } = this.#parts;
    const now = Date.now();
    const { running } = countsOf(await tallyTurns(store, this.brains, now), now);
    const node: NodeView = {
      type: "node",
      id: self.id,
      host: hostname(),
      pid: process.pid,
      roles: self.roles,
      state: this.#isDraining ? "draining" : "ready",
      version: self.version,
      turns: { running, slots: self.slots },
      memory: { bytes: process.memoryUsage.rss(), max_bytes: self.memoryBytesMax },
      started_at: this.#startedAt,
      last_seen_at: timestamp(now),
    };
    return [node];
  }

  async jobs(): Promise<JobView[]> {
    return [...this.#work.values()];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.drain();
  }

  #lineOf(tenant: string): Line {
    const line = this.#lines.get(tenant) ?? new Line();
    this.#lines.set(tenant, line);
    return line;
  }

  #add(turn: Turn): void {
    const { session, rank } = turn;
    const key = sessionKey(session);
    if (this.#leased.has(key)) return void this.#leased.set(key, turn);
    const line = this.#lineOf(session.tenant);
    if (rank !== stopRank || !this.#taker?.room || this.#isDraining) return line.put(turn);
    line.remove(session);
    if (line.size === 0) this.#lines.delete(session.tenant);
    this.#lease(turn, this.#taker);
  }

  /** A session that has a turn already keeps its place. */
  #ensure(turn: Turn): void {
    const { session } = turn;
    if (!this.#leased.has(sessionKey(session)) && !this.#lines.get(session.tenant)?.has(session)) this.#add(turn);
  }

  #lease({ session, dueAt, rank }: Turn, taker: Taker): void {
    const key = sessionKey(session);
    let hasEnded = false;
    this.#leased.set(key, undefined);
    taker.run({
      session,
      node: this.#parts.self.id,
      waitedMs: Math.max(Date.now() - dueAt, 0),
      isStop: rank === stopRank,
      lost: new AbortController().signal,
      end: async (tx) => {
        // The brain has seen what a turn that came before this transaction was for.
        const served = this.#leased.get(key);
        tx.afterCommit(() => {
          hasEnded = true;
          if (this.#leased.get(key) === served) this.#leased.set(key, undefined);
        });
      },
      giveBack: () => {
        const next = hasEnded ? this.#leased.get(key) : { session, dueAt: Date.now(), rank: resumedRank };
        this.#leased.delete(key);
        if (next) this.#add(next);
        this.look();
      },
    });
  }

  #sweepAt(at: number): void {
    if (!this.#parts.isBrief) this.#alarm.ringIn(at - Date.now());
  }

  async #sweep(): Promise<void> {
    // One more than can run at once, so that the list always reaches past the brains at work.
    const limit = limits.turnsAtOnceMax + 1;
    try {
      const listed = await listDue(this.#parts.store, limit);
      const now = Date.now();
      for (const due of listed) {
        if (due.due_at > now) return this.#sweepAt(due.due_at);
        this.#ensure(turnOf(due));
      }
      if (listed.length === limit) this.#sweepAt(now + limits.wakeRetryMs);
    } catch (error) {
      this.#parts.report(error);
      this.#sweepAt(Date.now() + limits.wakeRetryMs);
    } finally {
      this.look();
    }
  }
}
