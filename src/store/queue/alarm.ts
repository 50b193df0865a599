/** Node runs a timer that is set for longer at once. */
const timerMsMax = 2 ** 31 - 1;

/** One timer for the soonest of many wishes. A very long one fires early. */
export class Alarm implements Disposable {
  readonly #ring: () => void;
  #set: { at: number; timer: NodeJS.Timeout } | undefined;
  #isOff = false;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** At the latest. */
  ringIn(delayMs: number): void {
    const waitMs = Math.min(Math.max(delayMs, 0), timerMsMax);
    // Timers do not follow the wall clock, which jumps when it is set or the machine wakes.
    const at = performance.now() + waitMs;
    if (this.#isOff || (this.#set && this.#set.at <= at)) return;
    clearTimeout(this.#set?.timer);
    const ring = () => {
      this.#set = undefined;
      this.#ring();
    };
    this.#set = { at, timer: setTimeout(ring, waitMs) };
  }

  [Symbol.dispose](): void {
    this.#isOff = true;
    clearTimeout(this.#set?.timer);
  }
}
