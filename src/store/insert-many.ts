import { type Insertable, type RawBuilder, sql } from "kysely";
import { limits } from "../protocol/limits.ts";
import type { Db, Schema } from "./schema.ts";

/** Inserts rows that have every column. On PostgreSQL the text is the same however many they are, so it is prepared once. */
export async function insertMany<Table extends "entries" | "audit_records">(
  { db, locksRows }: { readonly db: Db; readonly locksRows: boolean },
  table: Table,
  rows: readonly Insertable<Schema[Table]>[],
): Promise<void> {
  // Both databases limit the size of one statement.
  for (let from = 0; from < rows.length; from += limits.logBatchEntries) {
    const batch = rows.slice(from, from + limits.logBatchEntries);
    if (!locksRows) await db.insertInto(table).values(batch).execute();
    else
      await insertFromJson(
        table,
        batch[0] ?? {},
        sql`json_populate_recordset(null::${sql.table(table)}, ${JSON.stringify(batch)})`,
      ).execute(db);
  }
}

/** It names the columns, those of `sample`, so that one which a newer node has added gets its default. */
export function insertFromJson(table: string, sample: object, source: RawBuilder<unknown>): RawBuilder<unknown> {
  const columns = sql.raw(
    Object.keys(sample)
      .map((name) => `"${name}"`)
      .join(),
  );
  return sql`insert into ${sql.table(table)} (${columns}) select ${columns} from ${source}`;
}
