import { LRUCache } from "lru-cache";
import { limits } from "../../protocol/limits.ts";

interface Taken {
  readonly id: string;
  readonly session: string;
  readonly rank: number;
}

/**
 * Calls that overlap can be logged in another order than they were captured in. A checkpoint must hold the changes of
 * every call before it in the log, so one that was overtaken gets the capture that overtook it.
 */
export class LogOrder {
  readonly #unasked = new LRUCache<string, Taken>({ maxSize: limits.capturesKept, sizeCalculation: () => 1 });
  /** By session: the newest capture that it has asked for. */
  readonly #newest = new Map<string, Taken>();
  #count = 0;

  note(id: string, session: string): void {
    this.#unasked.set(id, { id, session, rank: this.#count++ });
  }

  /** Asked in the order of the log. Only the first asking counts, so that a repeat changes no checkpoint. */
  standIn(id: string): string | undefined {
    const taken = this.#unasked.get(id);
    if (!taken) return undefined;
    this.#unasked.delete(id);
    const newest = this.#newest.get(taken.session);
    if (newest && newest.rank > taken.rank) return newest.id;
    this.#newest.set(taken.session, taken);
    return undefined;
  }
}
