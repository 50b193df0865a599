import type { Job, PgBoss } from "pg-boss";
import type { JobView } from "../../../protocol/cluster.ts";
import type { Report } from "../../../protocol/output.ts";
import { Errand } from "../errand.ts";
import type { SharedWork } from "../queue.ts";
import { queues } from "./boss.ts";
import { Holdings } from "./holdings.ts";
import { listWork, type Survey } from "./reads.ts";

interface Parts {
  readonly boss: PgBoss;
  /** There may be a job to fetch, or to give back. */
  readonly changed: () => void;
  readonly report: Report;
}

/** Background work in a cluster. Each run is a job, so it has one node at a time, and outlives that node. */
export class Work {
  readonly holdings: Holdings;
  readonly #parts: Parts;
  readonly #runs = new Map<string, () => Promise<void>>();
  readonly #asked = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  readonly #sender: Errand;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.holdings = new Holdings(parts.boss, queues.work);
    this.#sender = new Errand(() => this.#send(), parts.report);
  }

  share(name: string, run: () => Promise<void>): SharedWork {
    this.#runs.set(name, run);
    return {
      ask: () => {
        this.#asked.add(name);
        this.#sender.ask();
      },
      [Symbol.dispose]: () => void this.#runs.delete(name),
    };
  }

  /** Sends again what the database did not take. */
  resend(): void {
    if (this.#asked.size > 0) this.#sender.ask();
  }

  /** During an upgrade, there can be work that only the other version knows. */
  async take({ ready }: Survey): Promise<void> {
    const names = ready.flatMap(({ queue, group }) => (queue === queues.work ? group : []));
    const ignoreGroups = names.filter((name) => !this.#runs.has(name));
    const batchSize = names.length - ignoreGroups.length;
    if (batchSize === 0) return;
    for (const job of await this.#parts.boss.fetch(queues.work, { batchSize, ignoreGroups })) {
      const running = this.#run(job).finally(() => this.#running.delete(running));
      this.#running.add(running);
    }
  }

  async list(): Promise<JobView[]> {
    const idle = [...this.#runs.keys()].map((name): JobView => ({ name, state: "idle", since: null }));
    return [...new Map([...idle, ...(await listWork(this.#parts.boss))].map((job) => [job.name, job])).values()];
  }

  async settled(): Promise<void> {
    await Promise.all([...this.#running, this.#sender.settled()]);
  }

  async #send(): Promise<void> {
    const names = [...this.#asked];
    this.#asked.clear();
    if (names.length === 0) return;
    const jobs = names.map((name) => ({ singletonKey: name, group: { id: name } }));
    try {
      await this.#parts.boss.insert(queues.work, jobs);
    } catch (error) {
      for (const name of names) this.#asked.add(name);
      throw error;
    }
    this.#parts.changed();
  }

  async #run(job: Job<unknown>): Promise<void> {
    const { boss, changed, report } = this.#parts;
    const run = this.#runs.get(job.groupId ?? "");
    this.holdings.add(job);
    if (run) {
      await run();
      await boss.deleteJob(queues.work, job).then(() => this.holdings.forget(job), report);
    }
    this.holdings.giveBack(job);
    // The next run may wait behind this one.
    changed();
  }
}
