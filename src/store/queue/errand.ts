import type { Report } from "../../protocol/output.ts";

/** Work that never runs beside itself. However often it is asked for meanwhile, one more run follows. */
export class Errand {
  readonly #work: () => Promise<unknown>;
  readonly #report: Report;
  #running: Promise<void> | undefined;
  #isAsked = false;

  constructor(work: () => Promise<unknown>, report: Report) {
    this.#work = work;
    this.#report = report;
  }

  readonly ask = (): void => {
    this.#isAsked = true;
    this.#running ??= this.#run();
  };

  async settled(): Promise<void> {
    await this.#running;
  }

  async #run(): Promise<void> {
    // Those who ask in one tick share a run.
    await Promise.resolve();
    while (this.#isAsked) {
      this.#isAsked = false;
      await this.#work().catch(this.#report);
    }
    this.#running = undefined;
  }
}
