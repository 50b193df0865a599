import type { SQLOutputValue } from "node:sqlite";
import { sql } from "kysely";
import { limits } from "../../protocol/limits.ts";
import type { Db } from "../schema.ts";
import type { DatabaseFile } from "../sqlite/file.ts";

/** Filling PostgreSQL from a SQLite file of the same schema. Tables and columns are found in the databases themselves. */

/** Those that each database has of its own: its schema's number, sums that triggers keep, and its hands with their work. */
const notCopied = new Set(["migrations", "usage", "usage_changes", "hands", "placements", "build_leases"]);

/** In the order of their making, so each comes after those that it refers to. */
export async function tablesToCopy(db: Db, source: DatabaseFile): Promise<string[]> {
  const wanted = source.tables.filter((table) => !notCopied.has(table));
  const { rows } = await sql<{ name: string }>`
    select name from unnest(${wanted}::text[]) as name order by quote_ident(name)::regclass::oid`.execute(db);
  return rows.map(({ name }) => name);
}

/** Keeps all other writers out until the transaction ends, and returns the tables that have rows. */
export async function claimTables(db: Db, tables: readonly string[]): Promise<string[]> {
  await sql`lock table ${sql.join(tables.map((table) => sql.table(table)))} in exclusive mode`.execute(db);
  return filledTables(db, tables);
}

export async function filledTables(db: Db, tables: readonly string[]): Promise<string[]> {
  const filled: string[] = [];
  for (const table of tables)
    if ((await sql`select from ${sql.table(table)} limit 1`.execute(db)).rows.length > 0) filled.push(table);
  return filled;
}

/** Returns how many rows there were, once PostgreSQL has counted as many. */
export async function copyTable(db: Db, source: DatabaseFile, table: string): Promise<number> {
  const { rows: columns } = await sql<{ name: string; type: string; sequence: string | null }>`
    select column_name as name, udt_name as type, pg_get_serial_sequence(quote_ident(table_name), column_name) as sequence
    from information_schema.columns
    where table_schema = current_schema() and table_name = ${table} and is_generated = 'NEVER'`.execute(db);
  const target = sql.table(table);
  const names = sql.join(columns.map(({ name }) => sql.ref(name)));

  let count = 0;
  for (const batch of batchesOf(source.rowsOf(table))) {
    const values = batch.map((row) => sql`(${sql.join(columns.map(({ name, type }) => valueAs(type, row[name])))})`);
    await sql`insert into ${target} (${names}) overriding system value values ${sql.join(values)}`.execute(db);
    count += batch.length;
  }
  for (const { name, sequence } of columns)
    if (sequence) await sql`select setval(${sequence}::regclass, max(${sql.ref(name)})) from ${target}`.execute(db);
  // Without statistics, the first queries would read whole tables.
  await sql`analyze ${target}`.execute(db);

  const { rows } = await sql<{ count: number }>`select count(*) from ${target}`.execute(db);
  if (rows[0]?.count !== count) throw new Error(`${table} has ${count} rows, and its copy ${rows[0]?.count}`);
  return count;
}

type Row = Record<string, SQLOutputValue>;

function* batchesOf(rows: Iterable<Row>): Generator<Row[]> {
  const batch: Row[] = [];
  let [values, bytes] = [0, 0];
  for (const row of rows) {
    batch.push(row);
    for (const value of Object.values(row)) {
      values++;
      if (typeof value === "string" || value instanceof Uint8Array) bytes += Buffer.byteLength(value);
    }
    if (values < limits.migrationBatchValuesMax && bytes < limits.migrationBatchBytes) continue;
    yield batch.splice(0);
    [values, bytes] = [0, 0];
  }
  if (batch.length > 0) yield batch;
}

/** A vector is packed bytes in SQLite, and an array in PostgreSQL. */
function valueAs(type: string, value: SQLOutputValue | undefined) {
  if (value === undefined) return sql`default`;
  const isVector = type === "_float4" && value instanceof Uint8Array;
  return sql.val(isVector ? [...new Float32Array(Uint8Array.from(value).buffer)] : value);
}
