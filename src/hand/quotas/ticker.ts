/** One timer for all that want the same pace, and none while nothing does. */
export class Ticker {
  readonly #everyMs: number;
  readonly #listeners = new Set<() => void>();
  #timer: NodeJS.Timeout | undefined;

  constructor(everyMs: number) {
    this.#everyMs = everyMs;
  }

  add(listener: () => void): void {
    this.#listeners.add(listener);
    this.#timer ??= setInterval(() => this.#tick(), this.#everyMs).unref();
  }

  delete(listener: () => void): void {
    this.#listeners.delete(listener);
  }

  /** The timer outlasts its last listener by a tick, or a guest that is often frozen would keep putting it off. */
  #tick(): void {
    if (this.#listeners.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    for (const listener of Array.from(this.#listeners)) listener();
  }
}
