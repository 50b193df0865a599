import { overLimit } from "./errors.ts";
import { limits } from "./limits.ts";

/** Bounds heavy work on one server, so that no tenant can take all of its room. Nothing waits for a slot. */
export class Slots {
  readonly #perTenant: number;
  readonly #doing: string;
  readonly #holders: string[] = [];

  /** `doing` is as in "images are being imported". */
  constructor(perTenant: number, doing: string) {
    this.#perTenant = perTenant;
    this.#doing = doing;
  }

  /** Throws a 429 if there is none. */
  take(tenant: string): Disposable {
    const holders = this.#holders;
    const own = holders.filter((holder) => holder === tenant).length;
    if (own >= this.#perTenant || holders.length >= this.#perTenant * limits.slotsPerServerFactor) {
      const count = own >= this.#perTenant ? own : "Too many";
      throw overLimit("busy", `${count} ${this.#doing}. Try again when one is done.`, limits.slotRetryAfterMs);
    }
    holders.push(tenant);
    return { [Symbol.dispose]: () => void holders.splice(holders.indexOf(tenant), 1) };
  }
}
