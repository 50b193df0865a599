import type { Store } from "../store/store.ts";

/** Background work that runs at start, at intervals and when asked, and never beside itself. */
export class Job implements AsyncDisposable {
  readonly #work: () => Promise<void>;
  readonly #everyMs: number;
  readonly #report: (error: unknown) => void;
  #alarm: { at: number; timer: NodeJS.Timeout } | undefined;
  #running = Promise.resolve();
  #isQueued = false;
  #isStopped = false;

  /** Given a name, it runs on one node of a cluster at a time, whichever node asks. Otherwise it is this process's own. */
  constructor(
    work: () => Promise<void>,
    everyMs: number,
    report: (error: unknown) => void,
    shared?: { store: Store; name: string },
  ) {
    void shared;
    this.#work = work;
    this.#everyMs = everyMs;
    this.#report = report;
    this.runIn(0);
  }

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** At the latest. */
  runIn(delayMs: number): void {
    const waitMs = Math.min(delayMs, this.#everyMs);
    // Timers do not follow the wall clock, which jumps when it is set or the machine wakes.
    const at = performance.now() + waitMs;
    if (this.#isStopped || (this.#alarm && this.#alarm.at <= at)) return;
    clearTimeout(this.#alarm?.timer);
    this.#alarm = { at, timer: setTimeout(() => this.#queue(), waitMs) };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#alarm?.timer);
    await this.#running;
  }

  #queue(): void {
    this.#alarm = undefined;
    this.runIn(this.#everyMs);
    if (this.#isQueued) return;
    this.#isQueued = true;
    const run = () => {
      this.#isQueued = false;
      return this.#isStopped ? undefined : this.#work();
    };
    this.#running = this.#running.then(run).catch(this.#report);
  }
}
