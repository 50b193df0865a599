import { digestOf } from "../../blobs/blobs.ts";
import { type ApiError, overLimit } from "../../protocol/errors.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { limitOf } from "../../protocol/quotas.ts";
import type { TermsInForce } from "../../store/admission/terms.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Windows } from "./windows.ts";

/** What stops work, or keeps a worker's lease. It is counted apart, so that a flood of other requests cannot shut it out. */
const stopping = /\/(revoke|blocks|cancel|pause|terminate|stop|heartbeat|ack)$/;

type Lane = "usual" | "stopping";

/** A route's. */
interface Pattern {
  readonly method: string;
  readonly path: string;
}

interface Refusal {
  readonly key_id: string;
  readonly perMinute: number;
  readonly until: number;
  /** It stands for as long as this tenant's usual rate does. */
  readonly tenant: string;
  readonly usual: number;
}

/** Holds keys to their requests a minute. */
export class Rates {
  readonly #terms: TermsInForce;
  readonly #windows: Windows;
  /** By lane and credential, so that a flood is turned away before its key is looked up. */
  readonly #refused = new Map<string, Refusal>();

  constructor(terms: TermsInForce, windows: Windows) {
    this.#terms = terms;
    this.#windows = windows;
  }

  /** Returns who `authenticate` says is asking, or throws a 429. */
  async admit(route: Pattern, request: Request, authenticate: () => Promise<Caller>): Promise<Caller> {
    let lane: Promise<Lane> | undefined;
    const laneNow = () => (lane ??= laneOf(route, request));
    const known = this.#refused.size > 0 && this.#refused.get(memoOf(await laneNow(), request));
    if (known && known.until > Date.now() && known.usual === this.#usualOf(known.tenant)) throw errorOf(known);

    const caller = await authenticate();
    const { tenant, actor } = caller;
    const usual = this.#usualOf(tenant);
    // The key's own first, so that what it is refused takes nothing from its issuer.
    for (const { key_id, requests_per_minute } of caller.rateLimits?.toReversed() ?? []) {
      const perMinute = requests_per_minute ?? usual;
      if (perMinute === Infinity) continue;
      const isStop = (await laneNow()) === "stopping";
      const waitMs = await this.#windows(isStop ? `${actor} stopping` : key_id, perMinute);
      if (waitMs !== undefined) {
        const refusal = { key_id: isStop ? actor : key_id, perMinute, until: Date.now() + waitMs, tenant, usual };
        this.#remember(memoOf(await laneNow(), request), refusal);
        throw errorOf(refusal);
      }
      // This lane is the key's alone, or one that floods it could keep its issuer from revoking it.
      if (isStop) break;
    }
    return caller;
  }

  #usualOf(tenant: string): number {
    return limitOf(this.#terms.of(tenant).rate_limits.requests_per_minute);
  }

  #remember(memo: string, refusal: Refusal): void {
    if (this.#refused.size >= limits.refusedKeysKeptMax) this.#refused.clear();
    this.#refused.set(memo, refusal);
    const lapse = () => this.#refused.get(memo) === refusal && this.#refused.delete(memo);
    setTimeout(lapse, refusal.until - Date.now()).unref();
  }
}

async function laneOf({ method, path }: Pattern, request: Request): Promise<Lane> {
  const isStop = method === "POST" && (path.endsWith("/events") ? await onlyInterrupts(request) : stopping.test(path));
  return isStop ? "stopping" : "usual";
}

async function onlyInterrupts(request: Request): Promise<boolean> {
  if (!(Number(request.headers.get("content-length") ?? Infinity) <= limits.interruptBytesMax)) return false;
  const body: unknown = await request
    .clone()
    .json()
    .catch(() => undefined);
  const events = isJsonObject(body) && body.events;
  return Array.isArray(events) && events.every((event) => isJsonObject(event) && event.type === "user.interrupt");
}

function memoOf(lane: Lane, { headers }: Request): string {
  return digestOf([lane, ...["x-api-key", "authorization", "cookie"].map((name) => headers.get(name))].join("\n"));
}

function errorOf({ key_id, perMinute, until }: Refusal): ApiError {
  const message = `Key ${key_id}, with the keys that it has issued, may make ${perMinute} requests a minute.`;
  return overLimit("rate_limit", message, until - Date.now(), { limit: perMinute });
}
