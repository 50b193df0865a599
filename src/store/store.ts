import { EventEmitter } from "node:events";
import type { Blobs } from "../blobs/blobs.ts";
import { type AuditConfig, auditConfig } from "../policy/audit-rules.ts";
import type { Priority } from "../protocol/cluster.ts";
import type { Entry } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { SessionState } from "../session/state.ts";
import { AppendGroups } from "./append-groups.ts";
import type { Database, Durability, SearchDialect } from "./database.ts";
import { migrate } from "./migrate.ts";
import { Hints } from "./news/hints.ts";
import { News } from "./news/news.ts";
import { Relay } from "./news/relay.ts";
import type { Queue } from "./queue/queue.ts";
import type { Db } from "./schema.ts";

/** Where queries read from: the store itself, or a transaction. */
export interface Reader {
  readonly db: Db;
  readonly blobs: Blobs;
}

export interface Transaction extends Reader {
  readonly store: Store;
  readonly locksRows: boolean;
  /** Nothing will be left of it. It shows whether the work could be done. */
  readonly isRehearsal?: true;
  /** Commit, then publish: `announce` runs only once the transaction is on disk. */
  afterCommit(announce: () => void): void;
}

/** They reach only this process. */
interface Signals {
  /** A turn has begun, after waiting this many milliseconds for a slot. */
  admitted: [number, Priority];
  /** A transaction took this many milliseconds, its wait for a connection or a group included. */
  committed: [number];
  /** A session has something new in its inbox. */
  due: [SessionRef];
  /** A session's log has grown. If a brain of this process wrote the entries, this is the state that they follow. */
  logged: [entries: readonly Entry[], by?: { readonly session: SessionRef; readonly before: SessionState }];
  /** A session is to expire at this time. */
  expiring: [number];
  /** A deployment's due time may have changed. */
  scheduled: [];
  /** A published agent's card has a new version. */
  abilities: [];
  /** An instance was deployed or terminated. */
  instances: [];
  erasure: [];
  disposal: [];
  /** A sandbox is on a hand, and may be idle for this many milliseconds. */
  opened: [number];
  /** A memory has a new version. */
  memory: [];
  /** A delivery to this webhook endpoint is due. */
  delivery: [{ readonly tenant: string; readonly id: string }];
}

/** The log, inbox and catalog. Queries are plain functions, in the files beside this one. */
export class Store implements Reader {
  readonly db: Db;
  readonly blobs: Blobs;
  readonly search: SearchDialect;
  /** The trail is derived here, also as a session is deleted, so this is where its rules are known. */
  readonly audit: AuditConfig;
  readonly news: News;
  readonly hints = new Hints();
  readonly signals = new EventEmitter<Signals>();
  /** A server sets it as it starts. Without one, sessions only become due, and wait for the next server. */
  queue: Queue | undefined;
  readonly appends = new AppendGroups((work) => this.statement(work));
  readonly #database: Database;
  readonly #relay: Relay | undefined;

  private constructor(database: Database, blobs: Blobs, audit: AuditConfig, news: News) {
    this.news = news;
    this.#database = database;
    this.db = database.reader;
    this.blobs = blobs;
    this.search = database.search;
    this.audit = audit;
    this.hints.abroad = this.#relay = news.isShared ? new Relay(this) : undefined;
  }

  static async open(database: Database, blobs: Blobs, audit = auditConfig.parse({})): Promise<Store> {
    try {
      await migrate(database);
      return new Store(database, blobs, audit, await News.over(database.wire));
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** `work` may be undone and run again, so it must leave all that cannot be repeated to `afterCommit`. */
  transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    return this.#commit("write", work, "now");
  }

  /** A transaction of exactly one statement. On PostgreSQL it is one round trip, and no lock waits for this node. */
  statement<T>(work: (tx: Transaction) => Promise<T>, durability: Durability = "now"): Promise<T> {
    return this.#commit("writeOne", work, durability);
  }

  async #commit<T>(
    how: "write" | "writeOne",
    work: (tx: Transaction) => Promise<T>,
    durability: Durability,
  ): Promise<T> {
    let announcements: (() => void)[] = [];
    const afterCommit = (announce: () => void) => void announcements.push(announce);
    const { locksRows } = this.#database;
    const start = performance.now();
    const result = await this.#database[how]((db) => {
      announcements = [];
      return work({ db, blobs: this.blobs, store: this, locksRows, afterCommit });
    }, durability);
    this.signals.emit("committed", performance.now() - start);
    for (const announce of announcements) announce();
    return result;
  }

  pools(): ReturnType<Database["pools"]> {
    return this.#database.pools();
  }

  purge(): Promise<void> {
    return this.#database.purge();
  }

  close(): Promise<void> {
    this.#relay?.[Symbol.dispose]();
    this.news.close();
    return this.#database.close();
  }
}
