import { setTimeout } from "node:timers/promises";
import {
  CompiledQuery,
  type DatabaseConnection,
  DummyDriver,
  Kysely,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
} from "kysely";
import pg from "pg";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Database } from "../database.ts";
import type { Db, Schema } from "../schema.ts";
import { busy, isLost, isOutdated, isTimeout, Outage } from "./failures.ts";
import { Pool } from "./pool.ts";
import { postgresSearch } from "./search.ts";
import { Statements } from "./statements.ts";
import { type Run, Transactions } from "./transactions.ts";
import { NotifyWire } from "./wire.ts";

export interface PostgresOptions {
  /** Of both pools together. */
  readonly connections?: number;
  readonly say?: (line: string) => void;
}

/**
 * Reads and transactions have a pool each. A read never holds one connection while it waits for another, so a
 * transaction may also read outside itself, and no number of them can deadlock the pools.
 */
export function openPostgres(url: string, options: PostgresOptions = {}): Database {
  const { connections = limits.databaseConnections, say = () => {} } = options;
  const config = configOf(url);
  const parts = { outage: new Outage(say), statements: new Statements() };
  const reads = new Pool(config, Math.floor(connections / 2), parts);
  const writes = new Pool({ ...config, lock_timeout: limits.postgresLockWaitMs }, Math.ceil(connections / 2), parts);
  const transactions = new Transactions(writes, parts.outage);
  const wire = new NotifyWire(config, parts.outage);

  async function read<Row>(query: CompiledQuery): Promise<QueryResult<Row>> {
    using connection = await reads.take();
    try {
      return await connection.run<Row>(query).catch((error: unknown) => {
        if (!isOutdated(error)) throw error;
        return connection.run<Row>(query);
      });
    } catch (error) {
      // A text of several statements may have left a transaction open.
      if (query.parameters.length === 0) connection.drop();
      throw isTimeout(error) ? busy(error) : error;
    }
  }

  /** On a connection of its own, whose statements may take any time. */
  async function alone<T>(work: (run: Run) => Promise<T>, inTransaction: boolean): Promise<T> {
    const pool = new Pool({ ...config, statement_timeout: undefined, query_timeout: undefined }, 1, parts);
    const own = new Transactions(pool, parts.outage);
    try {
      if (inTransaction) return await own.run(work);
      using connection = await pool.take();
      return await work((query) => connection.run(query));
    } finally {
      await own.close();
    }
  }

  const write: Database["write"] = (work) => transactions.run((run) => work(kyselyOver(run)));
  return {
    dialect: "postgres",
    search: postgresSearch(write),
    wire,
    reader: kyselyOver(read),
    locksRows: true,
    pools: () => ({ reads: reads.figures, writes: writes.figures }),
    write,
    writeOne: (work) => transactions.runOne((run) => work(kyselyOver(run))),
    upgrade: (work) => alone((run) => work(kyselyOver(run)), true),
    // This frees dead rows for reuse. Their bytes, and the write-ahead log, are the database's operator's to clear.
    async purge() {
      await alone((run) => run(CompiledQuery.raw("vacuum")), false);
    },
    async close() {
      await Promise.all([transactions.close(), reads.close()]);
      await wire.close();
    },
  };
}

/** Waits for a database that is still starting. One that refuses the user, the password or the name fails at once. */
export async function awaitPostgres(url: string, say: (line: string) => void): Promise<void> {
  const deadline = performance.now() + limits.postgresStartWaitMs;
  for (let isFirst = true; ; isFirst = false) {
    const client = new pg.Client(configOf(url)).on("error", () => {});
    try {
      await client.connect();
      return;
    } catch (error) {
      const mayPass = isLost(error) && !/SSL|SASL|certificate/.test(causeOf(error));
      if (!mayPass || performance.now() > deadline) throw error;
      if (isFirst) say(`Waiting up to ${limits.postgresStartWaitMs / 1000} s for the database (${causeOf(error)}).`);
    } finally {
      await client.end();
    }
    await setTimeout(limits.newsReconnectMs);
  }
}

function configOf(url: string): pg.ClientConfig {
  const types = new pg.TypeOverrides();
  // Our bigints are times and counts, far inside a double's exact range.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  return {
    connectionString: url,
    types,
    fallback_application_name: "drover",
    keepAlive: true,
    keepAliveInitialDelayMillis: limits.postgresSilenceMs,
    connectionTimeoutMillis: limits.postgresConnectMs,
    statement_timeout: limits.databaseWaitMs,
    query_timeout: limits.postgresAnswerMs,
    idle_in_transaction_session_timeout: limits.postgresSilenceMs,
    // The first ends a connection whose node has stopped reading. No query of ours lasts long enough to repay compiling.
    options: `-c tcp_user_timeout=${limits.postgresConnectMs} -c jit=off`,
  };
}

/** Kysely builds the statements, and `run` decides where they go. */
function kyselyOver(run: Run): Db {
  const connection: DatabaseConnection = {
    executeQuery: run,
    streamQuery() {
      throw new Error("The store streams no queries.");
    },
  };
  const driver = Object.assign(new DummyDriver(), {
    acquireConnection: async () => connection,
    beginTransaction: () => Promise.reject(new Error("Transactions are the store's to begin.")),
  });
  return new Kysely<Schema>({
    dialect: {
      createDriver: () => driver,
      createAdapter: () => new PostgresAdapter(),
      createQueryCompiler: () => new PostgresQueryCompiler(),
      createIntrospector: (db) => new PostgresIntrospector(db),
    },
  });
}
