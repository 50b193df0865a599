import { Alarm } from "../store/queue/alarm.ts";

/** Wakes a waiting brain. A ring while it is busy is kept, so none is missed. */
export class Bell {
  #rung = Promise.withResolvers<void>();

  readonly ring = (): void => this.#rung.resolve();

  /** Until a ring, or for so long at most. */
  async wait(ms: number | null): Promise<void> {
    using alarm = new Alarm(this.ring);
    if (ms !== null) alarm.ringIn(ms);
    await this.#rung.promise;
    this.#rung = Promise.withResolvers();
  }
}
