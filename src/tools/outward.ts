import type { Fetch } from "../net/fetch.ts";
import { Refused } from "../net/guard.ts";
import { type Guarded, type Sender, Unreached } from "../net/guarded.ts";
import type { Hop } from "../net/hop.ts";
import { retryAfterMs } from "../net/retry-after.ts";
import type { EgressRecord } from "../protocol/egress.ts";
import { limits } from "../protocol/limits.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { clip, startOf, TextGate } from "../protocol/text.ts";
import type { Bearer, Holder, Vaults } from "../vault/vaults.ts";
import { remoteSource } from "./remote.ts";
import type { CallEnd, StartedCall, ToolSource } from "./source.ts";

/** What the sources share whose calls the server itself sends over HTTP. */

export interface OutwardParts {
  readonly guarded: Pick<Guarded, "fetchFor">;
  readonly vaults: Pick<Vaults, "bearerFor" | "renew">;
}

/** The requests that one call has made. */
export class Trail {
  readonly #steps: { hop: Readonly<Hop>; bearer?: Bearer }[] = [];

  add(hop: Readonly<Hop>, bearer?: Bearer): void {
    if (this.#steps.length < limits.egressRequestsPerCall) this.#steps.push({ hop, bearer });
  }

  /** The hosts that have had a chance to say something, if only in a certificate. */
  hosts(): string[] {
    return [...new Set(this.#steps.flatMap(({ hop }) => (hop.stage === "checking" ? [] : hop.host)))];
  }

  records(): EgressRecord[] {
    return this.#steps.map(({ hop: { method, host, port, bytes, failure, stage }, bearer }) => ({
      method,
      host,
      port,
      bytes,
      ...(failure && { failure: clip(failure, limits.errorCharsMax) }),
      ...(bearer && stage === "sent" && { credentials: [bearer.credential_id] }),
    }));
  }

  /** Takes out the tokens that were sent. One may have been replaced since, and so be unknown to the gateway. */
  scrub<T>(value: T): T {
    return new TextGate([...new Set(this.#steps.flatMap(({ bearer }) => bearer?.token ?? []))]).clean(value);
  }
}

/** A remote source whose results, those of calls that were cut off too, say where their requests went. */
export function outwardSource(
  send: (started: StartedCall, trail: Trail) => Promise<CallEnd>,
  credentialOf?: ToolSource["credentialOf"],
): ToolSource {
  const trails = new WeakMap<ToolCall, Trail>();
  const traced = (end: CallEnd, trail?: Trail) => (trail ? trail.scrub({ ...end, egress: trail.records() }) : end);
  const source = remoteSource(async (started) => {
    const trail = new Trail();
    trails.set(started.call, trail);
    return traced(await send(started, trail), trail);
  }, credentialOf);
  return { ...source, cancel: async (started) => traced(await source.cancel(started), trails.get(started.call)) };
}

/** For whom requests are sent, and with which credential. */
export interface Mandate {
  readonly sender: Sender;
  readonly holder: Holder;
  readonly trail: Trail;
  /** The address whose credential is wanted. */
  readonly audience: string;
  readonly match: "exact" | "below";
}

/**
 * Sends requests with the vault's token, and once more with a new one after a 401. It follows no redirect, and gives
 * the token to no other origin.
 */
export function fetchWithBearer({ guarded, vaults }: OutwardParts, mandate: Mandate): Fetch {
  const { sender, holder, trail, audience, match } = mandate;
  return async (url, init) => {
    const send = (bearer?: Bearer) => {
      const headers = new Headers(init?.headers);
      if (bearer) headers.set("authorization", `Bearer ${bearer.token}`);
      const fetch = guarded.fetchFor({ ...sender, witness: (hop) => trail.add(hop, bearer) });
      return fetch(url, { ...init, headers, redirect: "manual" });
    };
    const isAudience = new URL(url instanceof Request ? url.url : url).origin === new URL(audience).origin;
    const bearer = isAudience ? await vaults.bearerFor(holder, audience, match).catch(unsent) : undefined;
    const response = await send(bearer);
    const renewed = response.status === 401 && bearer && (await vaults.renew(holder, bearer).catch(() => undefined));
    if (!renewed) return response;
    await response.body?.cancel();
    return send(renewed);
  };
}

function unsent(cause: unknown): never {
  throw new Unreached("the credential could not be read", { cause });
}

/** Whether a request that follows no redirect failed before any of it had left. */
export function neverLeft(error: unknown): boolean {
  return error instanceof Refused || error instanceof Unreached;
}

const passing = new Set([408, 429, 500, 502, 503, 504]);

/** Whether a reply says that the same request may succeed later, and when. */
export function transienceOf({ status, headers }: Pick<Response, "status" | "headers">): CallEnd["transient"] {
  if (!passing.has(status)) return undefined;
  return { retryAfterMs: retryAfterMs(headers.get("retry-after"), Date.now()) };
}

/** Shortens text that is still to be scrubbed. It cuts no word of ASCII, as half a token would not be recognised. */
export function excerpt(text: string, charsMax: number = limits.errorCharsMax): string {
  let end = startOf(text, charsMax).length;
  if (end === text.length) return text;
  while (/[!-~]/.test(text.charAt(end - 1))) end--;
  return `${text.slice(0, end)}…`;
}
