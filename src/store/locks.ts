import { type SelectQueryBuilder, sql } from "kysely";
import type { Reader, Transaction } from "./store.ts";

/** The first row, which a transaction also locks until its commit. */
export function findLocked<Tables, From extends keyof Tables, Row>(
  reader: Reader | Transaction,
  query: SelectQueryBuilder<Tables, From, Row>,
) {
  return ("locksRows" in reader && reader.locksRows ? query.forUpdate() : query).executeTakeFirst();
}

/**
 * Holds a name until the commit, for a decision that rests on rows which do not exist yet: a count, or a name that must
 * be free. What is read afterwards includes all that the last holder wrote. SQLite has one writer anyway.
 */
export async function lockName({ db, locksRows }: Transaction, ...name: string[]): Promise<void> {
  if (locksRows) await sql`select pg_advisory_xact_lock(hashtextextended(${JSON.stringify(name)}, 0))`.execute(db);
}
