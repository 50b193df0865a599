import type { JobAttempt, PgBoss } from "pg-boss";

/**
 * The active jobs that one node has of one queue. Each is named with its attempt, so pg-boss ignores whatever is said of
 * one that has since gone to another node.
 */
export class Holdings {
  readonly #boss: PgBoss;
  readonly #queue: string;
  readonly #held = new Map<JobAttempt, AbortController>();
  readonly #returning = new Set<JobAttempt>();

  constructor(boss: PgBoss, queue: string) {
    this.#boss = boss;
    this.#queue = queue;
  }

  get size(): number {
    return this.#held.size;
  }

  /** The signal is aborted if the job turns out to be lost. */
  add(job: JobAttempt): AbortSignal {
    const lost = new AbortController();
    this.#held.set(job, lost);
    return lost.signal;
  }

  /** For one that has been deleted. */
  forget(job: JobAttempt): void {
    this.#held.delete(job);
  }

  /** It goes at the next `flush`. Returns false for one that is not held. */
  giveBack(job: JobAttempt): boolean {
    if (!this.#held.delete(job)) return false;
    this.#returning.add(job);
    return true;
  }

  /** Returns whether there was any to give back. */
  async flush(): Promise<boolean> {
    const jobs = [...this.#returning];
    if (jobs.length === 0) return false;
    await this.#boss.fail(this.#queue, jobs);
    for (const job of jobs) this.#returning.delete(job);
    return true;
  }

  /** One heartbeat for all. */
  async touch(): Promise<void> {
    const jobs = [...this.#held.keys()];
    if (jobs.length === 0) return;
    const kept = new Set((await this.#boss.touch(this.#queue, jobs)).settled);
    for (const job of jobs) {
      if (kept.has(job.id)) continue;
      this.#held.get(job)?.abort();
      this.#held.delete(job);
    }
  }
}
