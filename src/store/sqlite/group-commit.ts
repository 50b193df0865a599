import type { DatabaseSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import { limits } from "../../protocol/limits.ts";
import type { Durability } from "../database.ts";

interface Job {
  /** Does the work, and returns what tells its caller so. */
  run(): Promise<() => void>;
  reject(error: unknown): void;
  readonly durability: Durability;
}

/**
 * Runs transactions one after another and commits those that arrived together with one fsync. Each has a savepoint,
 * so one that throws undoes only itself. No caller hears of success before the commit.
 */
export class GroupCommit {
  readonly #connection: DatabaseSync;
  readonly #queue: Job[] = [];
  readonly #exclusive: (() => Promise<void>)[] = [];
  #draining: Promise<void> | undefined;
  #syncs = true;

  constructor(connection: DatabaseSync) {
    this.#connection = connection;
  }

  run<T>(work: () => Promise<T>, durability: Durability = "now"): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = async () => resolve.bind(undefined, await work());
      this.#queue.push({ run, reject, durability });
      this.#draining ??= this.#drain();
    });
  }

  /** Runs work between two groups, with no transaction open. */
  alone(work: () => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#exclusive.push(() => work().then(resolve, reject));
      this.#draining ??= this.#drain();
    });
  }

  async settled(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    while (this.#queue.length + this.#exclusive.length > 0) {
      await setImmediate();
      const group = this.#queue.splice(0, limits.groupCommitMax);
      try {
        for (const settle of await this.#commit(group)) settle();
      } catch (error) {
        if (this.#connection.isOpen && this.#connection.isTransaction) this.#connection.exec("rollback");
        for (const job of group) job.reject(error);
      }
      for (const work of this.#exclusive.splice(0)) await work();
    }
    this.#draining = undefined;
  }

  async #commit(group: readonly Job[]): Promise<(() => void)[]> {
    const settles: (() => void)[] = [];
    const syncs = group.some(({ durability }) => durability === "now");
    if (syncs !== this.#syncs) this.#connection.exec(`pragma synchronous = ${syncs ? "full" : "normal"}`);
    this.#syncs = syncs;
    this.#connection.exec("begin immediate");
    // A savepoint copies each page that is changed, so a job that is alone has none.
    for (const job of group) settles.push(await (group.length === 1 ? job.run() : this.#runApart(job)));
    this.#connection.exec("commit");
    return settles;
  }

  async #runApart(job: Job): Promise<() => void> {
    const connection = this.#connection;
    connection.exec("savepoint job");
    const settle = await job.run().catch((error: unknown) => {
      // On a full disk SQLite has already undone the whole group.
      if (!connection.isTransaction) throw error;
      connection.exec("rollback to job");
      return () => job.reject(error);
    });
    connection.exec("release job");
    return settle;
  }
}
