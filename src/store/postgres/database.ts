import { Kysely, PostgresDialect, sql } from "kysely";
import pg from "pg";
import { limits } from "../../protocol/limits.ts";
import type { Database } from "../database.ts";
import type { Schema } from "../schema.ts";
import { postgresSearch } from "./search.ts";
import { NotifyWire } from "./wire.ts";

export function openPostgres(url: string): Database {
  const types = new pg.TypeOverrides();
  // Our bigints are times and counts, far inside a double's exact range.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const config = {
    connectionString: url,
    types,
    connectionTimeoutMillis: limits.databaseWaitMs,
    statement_timeout: limits.databaseWaitMs,
  };
  const pool = new pg.Pool({ ...config, max: limits.postgresConnectionsMax });
  const wire = new NotifyWire(config);
  // The pool replaces an idle connection that breaks. Unheard, the event would end the process.
  pool.on("error", () => {});
  const db = new Kysely<Schema>({ dialect: new PostgresDialect({ pool }) });
  return {
    dialect: "postgres",
    search: postgresSearch(db),
    wire,
    reader: db,
    locksRows: true,
    write: (work) => db.transaction().execute(work),
    // This frees dead rows for reuse. Their bytes, and the write-ahead log, are the database's operator's to clear.
    async purge() {
      await sql`vacuum`.execute(db);
    },
    async close() {
      await wire.close();
      await db.destroy();
    },
  };
}
