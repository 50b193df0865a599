import assert from "node:assert";
import { setTimeout } from "node:timers/promises";
import type { CompiledQuery, QueryResult } from "kysely";
import { limits } from "../../protocol/limits.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import { busy, isRace, isTimeout, type Outage } from "./failures.ts";
import type { Connection, Pool } from "./pool.ts";

export type Run = <Row>(query: CompiledQuery) => Promise<QueryResult<Row>>;

interface Open {
  readonly connection: Connection;
  running: number;
  /** How many pings have gone by since its last statement. */
  silentFor: number;
}

/**
 * PostgreSQL ends a transaction that has been silent for `postgresSilenceMs`, so a frozen node soon loses its locks. Its
 * waits for other locks end sooner still, or it would be handed those next. A live node that waits for something else,
 * such as a blob, keeps its transactions by pinging.
 */
export class Transactions {
  readonly #pool: Pool;
  readonly #outage: Outage;
  readonly #open = new Set<Open>();
  readonly #pings = setInterval(() => this.#ping(), limits.postgresPingMs).unref();

  constructor(pool: Pool, outage: Outage) {
    this.#pool = pool;
    this.#outage = outage;
  }

  run<T>(work: (run: Run) => Promise<T>): Promise<T> {
    return this.#retried(() => this.#attempt(work));
  }

  /** The one statement of `work` is its own transaction. */
  runOne<T>(work: (run: Run) => Promise<T>): Promise<T> {
    let isUsed = false;
    return work((query) => {
      assert(!isUsed, "a second statement needs a transaction");
      isUsed = true;
      return this.#retried(async () => {
        using connection = await this.#pool.take();
        return await this.#committing(connection, () => connection.run(query));
      });
    });
  }

  /** What loses a race is undone, and runs again. */
  async #retried<T>(once: () => Promise<T>): Promise<T> {
    const deadline = performance.now() + limits.databaseWaitMs;
    for (let attempt = 1; ; attempt++) {
      try {
        return await once();
      } catch (error) {
        const hasTime = attempt < limits.transactionAttemptsMax && performance.now() < deadline;
        if (!isRace(error) || !hasTime) throw isTimeout(error) ? busy(error) : error;
      }
      await setTimeout(Math.random() * attempt ** 2);
    }
  }

  async close(): Promise<void> {
    await this.#pool.close();
    clearInterval(this.#pings);
  }

  async #attempt<T>(work: (run: Run) => Promise<T>): Promise<T> {
    using connection = await this.#pool.take();
    const open: Open = { connection, running: 0, silentFor: 0 };
    let begun: Promise<unknown> | undefined;
    let isOver = false;
    const run: Run = async <Row>(query: CompiledQuery) => {
      if (isOver) throw new Error("A statement came after the end of its transaction.");
      open.running++;
      try {
        // BEGIN costs no round trip, as it goes with the first statement.
        const sent = () => [(begun ??= connection.send({ text: "begin" })), connection.run<Row>(query)] as const;
        return (await Promise.all(connection.together(sent)))[1];
      } finally {
        open.running--;
        open.silentFor = 0;
      }
    };

    this.#open.add(open);
    let result: T;
    try {
      result = await work(run);
    } catch (error) {
      isOver = true;
      if (begun) await connection.send({ text: "rollback" }).catch(() => connection.drop());
      throw error;
    } finally {
      isOver = true;
      this.#open.delete(open);
    }
    if (begun) await this.#commit(connection);
    return result;
  }

  async #commit(connection: Connection): Promise<void> {
    const { command } = await this.#committing(connection, () => connection.send({ text: "commit" }));
    if (command !== "COMMIT") throw new Error("A transaction went on after a statement had failed, and was undone.");
  }

  /** Once it is sent, a lost connection leaves open whether it took effect. */
  #committing<T>(connection: Connection, send: () => Promise<T>): Promise<T> {
    const isSent = connection.isOpen;
    return send().catch((error: unknown) => {
      throw isSent && error instanceof Unavailable ? this.#outage.unknownCommit(error.cause) : error;
    });
  }

  /** While others wait for a connection, those that wait for something else may keep only half of the pool. */
  #ping(): void {
    const { max, waiting } = this.#pool.figures;
    let stalled = 0;
    for (const open of this.#open) {
      if (open.running > 0 || open.silentFor++ === 0) continue;
      if (waiting > 0 && open.connection.isOpen && ++stalled > max / 2) open.connection.drop();
      else open.connection.send({ text: "" }).catch(() => {});
    }
  }
}
