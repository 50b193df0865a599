/** Wakes a waiting brain. A ring while it is busy is kept, so none is missed. */
export class Bell {
  #rung = Promise.withResolvers<void>();

  readonly ring = (): void => this.#rung.resolve();

  /** Until a ring, or for so long at most. */
  async wait(ms: number | null): Promise<void> {
    using _timer = ms === null ? undefined : timerFor(this.ring, ms);
    await this.#rung.promise;
    this.#rung = Promise.withResolvers();
  }
}

/** Node runs a timer that is set for longer at once. */
const timerMsMax = 2 ** 31 - 1;

/** A very long one fires early. */
export function timerFor(fire: () => void, ms: number): NodeJS.Timeout {
  return setTimeout(fire, Math.min(Math.max(ms, 0), timerMsMax));
}
