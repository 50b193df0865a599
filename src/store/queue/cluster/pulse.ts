import { limits } from "../../../protocol/limits.ts";

/**
 * Whether a node may take others for dead. After the database has been away, every heartbeat is overdue. So a node that
 * has itself been out of touch first gives the others time to be heard again, and an outage costs no node its turns.
 */
export class Pulse {
  #lastAt = -Infinity;
  #steadySince = Infinity;

  /** A heartbeat of this node has got through. */
  beat(now: number): void {
    if (this.#isBroken(now)) this.#steadySince = now;
    this.#lastAt = now;
  }

  isSteady(now: number): boolean {
    return !this.#isBroken(now) && now - this.#steadySince >= limits.nodeSettleMs;
  }

  #isBroken(now: number): boolean {
    return now - this.#lastAt > limits.nodeSilentMs - 2 * limits.heartbeatEveryMs;
  }
}
