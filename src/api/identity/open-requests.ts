import type { ServerResponse } from "node:http";
import { limits } from "../../protocol/limits.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { News, Topic } from "../../store/news/news.ts";

interface Open {
  readonly actor: string;
  recheck(): void;
}

/** Cuts off a stream, a forwarded port or any other request whose key would no longer be let in. */
export class OpenRequests {
  readonly #open = new Map<ServerResponse, Open>();
  readonly #changed: Topic<readonly string[]>;

  constructor(news: News) {
    this.#changed = news.topic("keys");
    this.#changed.on((actors) => this.#recheckHere(actors));
    news.onGap(() => this.#recheckHere());
  }

  /** `admit` decides as it did when the request came, and rejects to refuse it. */
  watch(response: ServerResponse, caller: Caller, admit: () => Promise<Caller>): void {
    if (response.destroyed) return;
    let timer: NodeJS.Timeout | undefined;
    let validUntil = Infinity;
    // Expiry comes by the clock, and so does a revocation whose news was lost.
    const recheckLater = (admitted: Pick<Caller, "validUntil">) => {
      clearTimeout(timer);
      validUntil = admitted.validUntil ?? Infinity;
      const leftMs = validUntil - Date.now();
      const waitMs = Math.min(leftMs > 0 ? leftMs : Infinity, limits.keyRecheckMs);
      if (this.#open.has(response)) timer = setTimeout(recheck, waitMs);
    };
    // An outage says nothing against a key.
    const refused = (error: unknown) =>
      error instanceof Unavailable && Date.now() < validUntil ? recheckLater({ validUntil }) : response.destroy();
    const recheck = () => void admit().then(recheckLater, refused);
    this.#open.set(response, { actor: caller.actor, recheck });
    response.once("close", () => {
      this.#open.delete(response);
      clearTimeout(timer);
    });
    recheckLater(caller);
  }

  /** Those of some keys on every node, or all on this one. The request that made the change is `spared`, so that it can answer. */
  recheck(actors?: readonly string[], spared?: ServerResponse): void {
    for (const actor of actors ?? []) this.#changed.tellOthers([actor]);
    this.#recheckHere(actors, spared);
  }

  #recheckHere(actors?: readonly string[], spared?: ServerResponse): void {
    for (const [response, open] of this.#open)
      if (response !== spared && (actors?.includes(open.actor) ?? true)) open.recheck();
  }
}
