import { CompiledQuery, type Insertable, type RawBuilder, sql } from "kysely";
import { batchesOf } from "./batches.ts";
import type { Db, Schema } from "./schema.ts";

/** Inserts rows that have every column. The text is the same however many they are, so it is prepared once. */
export async function insertMany<Table extends "entries" | "audit_records">(
  { db, locksRows }: { readonly db: Db; readonly locksRows: boolean },
  table: Table,
  rows: readonly Insertable<Schema[Table]>[],
): Promise<void> {
  const [sample] = rows;
  if (!sample) return;
  if (!locksRows) {
    const names = Object.keys(sample) as (keyof typeof sample)[];
    const text = `insert into ${table} ("${names.join('","')}") values (${"?,".repeat(names.length - 1)}?)`;
    const valuesOf = (row: typeof sample) => names.map((name) => row[name]);
    for (const row of rows) await db.executeQuery(CompiledQuery.raw(text, valuesOf(row)));
    return;
  }
  for (const batch of batchesOf(rows)) {
    const source = sql`json_populate_recordset(null::${sql.table(table)}, ${JSON.stringify(batch)})`;
    await insertFromJson(table, sample, source).execute(db);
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
