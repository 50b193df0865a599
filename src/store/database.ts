import type { Db } from "./schema.ts";

/** What the store needs of SQLite or PostgreSQL. All queries are shared. */
export interface Database {
  /** Sees only what is committed. */
  readonly reader: Db;
  /** Whether writers run side by side, and so must lock the rows that they depend on. */
  readonly locksRows: boolean;
  /** Runs `work` as one transaction, and resolves once that is on disk. */
  write<T>(work: (db: Db) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}
