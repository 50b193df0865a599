import type { ServerResponse } from "node:http";
import { limits } from "../../protocol/limits.ts";
import type { Caller } from "../../store/keys.ts";

interface Open {
  readonly actor: string;
  recheck(): void;
}

/** Cuts off a stream, a forwarded port or any other request whose key would no longer be let in. */
export class OpenRequests {
  readonly #open = new Map<ServerResponse, Open>();

  /** `admit` decides as it did when the request came, and rejects to refuse it. */
  watch(response: ServerResponse, caller: Caller, admit: () => Promise<Caller>): void {
    if (response.destroyed) return;
    let timer: NodeJS.Timeout | undefined;
    // Expiry comes by the clock, and so does word of what another node has done.
    const recheckLater = ({ validUntil = Infinity }: Caller) => {
      clearTimeout(timer);
      const leftMs = validUntil - Date.now();
      const waitMs = Math.min(leftMs > 0 ? leftMs : Infinity, limits.keyRecheckMs);
      if (this.#open.has(response)) timer = setTimeout(recheck, waitMs);
    };
    const recheck = () => void admit().then(recheckLater, () => response.destroy());
    this.#open.set(response, { actor: caller.actor, recheck });
    response.once("close", () => {
      this.#open.delete(response);
      clearTimeout(timer);
    });
    recheckLater(caller);
  }

  /** Those of some keys, or of all. The request that made the change is `spared`, so that it can answer. */
  recheck(actors?: readonly string[], spared?: ServerResponse): void {
    for (const [response, open] of this.#open)
      if (response !== spared && (actors?.includes(open.actor) ?? true)) open.recheck();
  }
}
