import { closeSync, constants, openSync, writeSync } from "node:fs";
import { Pipe } from "./pipe.ts";

/** The hand's end of a slot's waiter: a shell in the guest that forks a command for each order, and reports its status. */
export class Waiter {
  /** Resolves once it has ended, as it does when it is dismissed, or when something in the guest kills it. */
  readonly ended: Promise<void>;
  readonly #reports: Pipe;
  /** Undefined once it takes no more. */
  #orders: number | undefined;
  #report: (status: string) => void = () => {};

  /** `base` is the path of the slot's pipes, without their suffix. */
  constructor(base: string) {
    // For reading too, so that an order can wait in the pipe until the waiter has opened it.
    this.#orders = openSync(`${base}.go`, constants.O_RDWR | constants.O_NONBLOCK);
    this.#reports = new Pipe(`${base}.exit`, (chunk) => this.#report(chunk.toString()));
    this.ended = this.#reports.closed.then(() => {
      this.dismiss();
      this.#report("");
    });
  }

  get takesOrders(): boolean {
    return this.#orders !== undefined;
  }

  /** Runs the slot's script. Null if the waiter ends first. */
  async run(input: string): Promise<number | null> {
    if (this.#orders === undefined) return null;
    writeSync(this.#orders, `${input}\n`);
    const status = await new Promise<string>((resolve) => (this.#report = resolve));
    return /^\d+\n$/.test(status) ? Number(status) : null;
  }

  dismiss(): void {
    if (this.#orders !== undefined) closeSync(this.#orders);
    this.#orders = undefined;
  }

  /** Once the guest has ended, perhaps before it started this one. */
  close(): void {
    this.#reports.close();
  }
}
