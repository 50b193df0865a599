import { Kysely, PostgresDialect, sql } from "kysely";
import pg from "pg";
import { limits } from "../../protocol/limits.ts";
import type { Database } from "../database.ts";
import type { Schema } from "../schema.ts";
import { postgresSearch } from "./search.ts";

export function openPostgres(url: string): Database {
  const types = new pg.TypeOverrides();
  // Our bigints are times and counts, far inside a double's exact range.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    types,
    max: limits.postgresConnectionsMax,
    connectionTimeoutMillis: limits.databaseWaitMs,
    statement_timeout: limits.databaseWaitMs,
  });
  // The pool replaces an idle connection that breaks. Unheard, the event would end the process.
  pool.on("error", () => {});
  const db = new Kysely<Schema>({ dialect: new PostgresDialect({ pool }) });
  return {
    dialect: "postgres",
    search: postgresSearch(db),
    reader: db,
    locksRows: true,
    write: (work) => db.transaction().execute(work),
    // This frees dead rows for reuse. Their bytes, and the write-ahead log, are the database's operator's to clear.
    async purge() {
      await sql`vacuum`.execute(db);
    },
    close: () => db.destroy(),
  };
}
