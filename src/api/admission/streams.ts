import type { ServerResponse } from "node:http";
import { overLimit } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { limitOf } from "../../protocol/quotas.ts";
import type { TermsInForce } from "../../store/admission/terms.ts";
import type { Caller } from "../../store/identity/keys.ts";

/** Bounds the streams that a key, with those that it has issued, has open on this server. */
export class Streams {
  readonly #terms: TermsInForce;
  readonly #open = new Map<string, number>();

  constructor(terms: TermsInForce) {
    this.#terms = terms;
  }

  /** Counts this reply until it closes, or throws a 429. It comes before any work that the stream would tell of. */
  admit({ tenant, rateLimits }: Caller, response: ServerResponse): void {
    const key = rateLimits?.[0]?.key_id;
    if (!key || response.destroyed) return;
    const limit = limitOf(this.#terms.of(tenant).rate_limits.open_streams);
    if ((this.#open.get(key) ?? 0) >= limit) {
      const message = `Key ${key}, with the keys that it has issued, may have ${limit} streams open. Close one.`;
      throw overLimit("stream_limit", message, limits.slotRetryAfterMs, { limit });
    }
    this.#add(key, 1);
    response.once("close", () => this.#add(key, -1));
  }

  #add(key: string, more: number): void {
    const open = (this.#open.get(key) ?? 0) + more;
    if (open > 0) this.#open.set(key, open);
    else this.#open.delete(key);
  }
}
