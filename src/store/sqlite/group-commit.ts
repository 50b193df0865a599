import type { DatabaseSync } from "node:sqlite";
import { setImmediate } from "node:timers/promises";
import { limits } from "../../protocol/limits.ts";

interface Job {
  /** Does the work, and returns what tells its caller so. */
  run(): Promise<() => void>;
  reject(error: unknown): void;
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

  constructor(connection: DatabaseSync) {
    this.#connection = connection;
  }

  run<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ run: () => work().then((value) => () => resolve(value)), reject });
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
    const connection = this.#connection;
    const settles: (() => void)[] = [];
    connection.exec("begin immediate");
    for (const job of group) {
      connection.exec("savepoint job");
      try {
        settles.push(await job.run());
      } catch (error) {
        // On a full disk SQLite has already undone the whole group.
        if (!connection.isTransaction) throw error;
        connection.exec("rollback to job");
        settles.push(() => job.reject(error));
      }
      connection.exec("release job");
    }
    connection.exec("commit");
    return settles;
  }
}
