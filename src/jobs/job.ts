import type { Report } from "../protocol/output.ts";
import { Alarm } from "../store/queue/alarm.ts";
import { Errand } from "../store/queue/errand.ts";
import type { SharedWork } from "../store/queue/queue.ts";
import type { Store } from "../store/store.ts";

/** Background work that runs at start, at intervals and when asked, and never beside itself. */
export class Job implements AsyncDisposable {
  readonly #errand: Errand;
  readonly #everyMs: number;
  readonly #shared: SharedWork | undefined;
  /** However often it is asked for, the queue hears of it only when this rings. */
  readonly #alarm = new Alarm(() => this.#ring());
  #isStopped = false;

  /** Given a name, it runs on one node of a cluster at a time, whichever node asks. Otherwise it is this process's own. */
  constructor(work: () => Promise<void>, everyMs: number, report: Report, shared?: { store: Store; name: string }) {
    this.#errand = new Errand(async () => this.#isStopped || work(), report);
    this.#everyMs = everyMs;
    this.#shared = shared?.store.queue?.share(shared.name, () => this.#run());
    this.runIn(0);
  }

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** At the latest. */
  runIn(delayMs: number): void {
    this.#alarm.ringIn(Math.min(delayMs, this.#everyMs));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isStopped = true;
    this.#alarm[Symbol.dispose]();
    this.#shared?.[Symbol.dispose]();
    await this.#errand.settled();
    // Another node, if there is one, learns from a run what this one was waiting for.
    this.#shared?.ask();
  }

  #ring(): void {
    this.runIn(this.#everyMs);
    (this.#shared ?? this.#errand).ask();
  }

  #run(): Promise<void> {
    this.#errand.ask();
    return this.#errand.settled();
  }
}
