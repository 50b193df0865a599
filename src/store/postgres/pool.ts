import type { CompiledQuery, QueryResult } from "kysely";
import pg from "pg";
import { messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { storable } from "../../protocol/text.ts";
import type { PoolFigures } from "../database.ts";
import { busy, isLost, isOutdated, type Outage } from "./failures.ts";
import type { Statements } from "./statements.ts";

export interface PoolParts {
  readonly outage: Outage;
  readonly statements: Statements;
}

const ignore = () => {};

/** One NUL would fail the statement, and a background job with it for good. What is kept as JSON has none. */
const withoutNul = (value: unknown) => (typeof value === "string" && value.includes("\0") ? storable(value) : value);

export class Pool {
  readonly #pool: pg.Pool;
  readonly #max: number;
  readonly #uses = new WeakMap<pg.PoolClient, number>();
  readonly #parts: PoolParts;

  constructor(config: pg.ClientConfig, max: number, parts: PoolParts) {
    this.#max = max;
    this.#parts = parts;
    this.#pool = new pg.Pool({
      ...config,
      max,
      pipeline: true,
      idleTimeoutMillis: limits.postgresConnectionIdleMs,
      maxLifetimeSeconds: limits.postgresConnectionLifeMs / 1000,
    });
    // Unheard, these would end the process. A broken connection fails its next statement, and is then replaced.
    this.#pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  get figures(): PoolFigures {
    const { totalCount, idleCount, waitingCount } = this.#pool;
    return { max: this.#max, open: totalCount, busy: totalCount - idleCount, waiting: waitingCount };
  }

  async take(): Promise<Connection> {
    try {
      const client = await this.#pool.connect();
      const uses = (this.#uses.get(client) ?? 0) + 1;
      this.#uses.set(client, uses);
      // A plan that was made for a table of a few rows may read them all, and PostgreSQL keeps it as the table grows.
      if (uses % limits.planUsesMax === 0) client.query("discard plans").catch(ignore);
      return new Connection(client, this.#parts);
    } catch (error) {
      // This is how `pg` says that no connection came free.
      throw messageOf(error).startsWith("timeout exceeded") ? busy(error) : this.#parts.outage.failure(error);
    }
  }

  async close(): Promise<void> {
    if (!this.#pool.ending) await this.#pool.end();
  }
}

/** A connection, from when it is taken from its pool until it is given back. */
export class Connection implements Disposable {
  #client: pg.PoolClient | undefined;
  readonly #parts: PoolParts;
  /** Why it broke, if it has. */
  #fault: unknown;

  readonly #broke = (fault: unknown) => {
    this.#fault ??= fault;
    this.drop();
  };

  constructor(client: pg.PoolClient, parts: PoolParts) {
    this.#client = client.on("error", this.#broke);
    this.#parts = parts;
  }

  async run<Row>({ sql, parameters }: Pick<CompiledQuery, "sql" | "parameters">): Promise<QueryResult<Row>> {
    // A text with no parameters may hold several statements, which cannot be prepared.
    const name = parameters.length > 0 ? this.#parts.statements.nameOf(sql) : undefined;
    const results = [await this.send({ text: sql, values: parameters.map(withoutNul), name })].flat();
    const rows = results.flatMap((result) => result.rows as Row[]);
    const { command = "", rowCount = 0 } = results.at(-1) ?? {};
    return /^(INSERT|UPDATE|DELETE|MERGE)/.test(command) ? { rows, numAffectedRows: BigInt(rowCount ?? 0) } : { rows };
  }

  /** It is written at once, without a wait for the answers to those before it. */
  async send(query: pg.QueryConfig): Promise<pg.QueryResult> {
    const { outage, statements } = this.#parts;
    if (!this.#client) throw this.#fault ? outage.failure(this.#fault) : busy();
    try {
      const result = await this.#client.query(query);
      outage.end();
      return result;
    } catch (error) {
      if (isOutdated(error)) statements.forget();
      if (!isLost(error)) throw error;
      this.#broke(error);
      throw outage.failure(error);
    }
  }

  /** What is sent meanwhile leaves in one packet. */
  together<T>(send: () => T): T {
    const stream = this.#client?.connection.stream;
    stream?.cork();
    try {
      return send();
    } finally {
      stream?.uncork();
    }
  }

  get isOpen(): boolean {
    return this.#client !== undefined;
  }

  /** Closes it, which undoes any open transaction, and frees its place in the pool. */
  drop(): void {
    this.#client?.release(true);
    this.#client = undefined;
  }

  [Symbol.dispose](): void {
    this.#client?.off("error", this.#broke).release();
    this.#client = undefined;
  }
}
