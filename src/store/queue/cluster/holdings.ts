import type { JobAttempt, PgBoss } from "pg-boss";

/**
 * The active jobs that one node has of one queue. Each is named with its attempt, so pg-boss ignores whatever is said of
 * one that has since gone to another node.
 */
export class Holdings {
  readonly #boss: PgBoss;
  readonly #queue: string;
  readonly #held = new Map<string, { job: JobAttempt; lost: AbortController }>();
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
    // A job that was taken from this node may come back to it.
    this.#held.get(job.id)?.lost.abort();
    this.#held.set(job.id, { job, lost });
    return lost.signal;
  }

  /** For one that has been deleted. Returns whether it was held. */
  forget(job: JobAttempt): boolean {
    return this.#held.get(job.id)?.job === job && this.#held.delete(job.id);
  }

  /** It goes at the next `flush`. Returns false for one that is not held. */
  giveBack(job: JobAttempt): boolean {
    if (!this.forget(job)) return false;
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
    const held = [...this.#held.values()];
    if (held.length === 0) return;
    const jobs = held.map(({ job }) => job);
    const kept = new Set((await this.#boss.touch(this.#queue, jobs)).settled);
    for (const { job, lost } of held) if (!kept.has(job.id) && this.forget(job)) lost.abort();
  }
}
