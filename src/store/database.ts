import type { RawBuilder } from "kysely";
import { Unavailable } from "../protocol/unavailable.ts";
import type { Wire } from "./news/news.ts";
import type { Db, PackedVector } from "./schema.ts";

export interface SearchScope {
  readonly tenant: string;
  readonly storeIds: readonly string[];
  /** How many chunks to keep, the best ones. */
  readonly chunksMax: number;
}

/** The parts of a search, of memories or of sessions, that the databases spell differently. */
export interface SearchDialect {
  /** Whether a column holds these texts, exactly and in this order. */
  holds(column: string, texts: readonly string[]): RawBuilder<boolean>;
  /** Selects `n`, `store_id`, `memory_id`, `version_id` and a `score` for chunks that hold any of the terms. */
  scoreTerms(scope: SearchScope, terms: readonly string[]): RawBuilder<unknown>;
  /** Rejects, with the reason, if this database cannot compare vectors. */
  enableVectors(): Promise<void>;
  packVector(vector: readonly number[]): PackedVector;
  /** The cosine distance from a chunk's `embedding`. */
  distanceTo(vector: readonly number[]): RawBuilder<number>;
}

/** The connection broke with the commit under way. Whoever did the work must look at the store before doing it again. */
export class UnknownCommit extends Unavailable {}

export interface PoolFigures {
  readonly max: number;
  readonly open: number;
  readonly busy: number;
  /** Those who wait for a connection. */
  readonly waiting: number;
}

/** `with_next`: it may reach the disk only with the next commit, so nothing may be promised on the strength of it alone. */
export type Durability = "now" | "with_next";

/** What the store needs of SQLite or PostgreSQL. All queries are shared, but for those parts of search. */
export interface Database {
  readonly dialect: "sqlite" | "postgres";
  readonly search: SearchDialect;
  /** The way to the other nodes, where there can be any. */
  readonly wire?: Wire;
  /** Sees only what is committed. */
  readonly reader: Db;
  /** Whether writers run side by side, and so must lock the rows that they depend on. */
  readonly locksRows: boolean;
  /** By their names. SQLite has none. */
  pools(): Readonly<Record<string, PoolFigures>>;
  /** Runs `work` as one transaction, and resolves once that is on disk. One that loses a race is undone and run again. */
  write<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** Like `write`, for work that is exactly one statement. */
  writeOne<T>(work: (db: Db) => Promise<T>, durability?: Durability): Promise<T>;
  /** Like `write`, with no limit on the time that a statement takes. */
  upgrade<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** Takes what has been deleted out of the database's files. Writes may wait meanwhile. */
  purge(): Promise<void>;
  close(): Promise<void>;
}
