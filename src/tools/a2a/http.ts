import { readBounded, TooLarge } from "../../net/bounded.ts";
import type { Fetch } from "../../net/fetch.ts";
import { Refused } from "../../net/guard.ts";
import { Unreached } from "../../net/guarded.ts";
import { retryAfterMs } from "../../net/retry-after.ts";
import { causeOf, messageOf } from "../../protocol/errors.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { fetchWithBearer, type OutwardParts, type Trail } from "../outward.ts";
import { holderOf, senderOf } from "../parts.ts";
import type { Context } from "../source.ts";
import { Declined, Down, Unacceptable, waitAskedBy } from "./failures.ts";

/** A session's way out to remote agents. */
export interface Reach {
  readonly parts: OutwardParts;
  readonly context: Context;
  readonly trail: Trail;
}

/**
 * Requests on account of one card or directory. They carry the credential for that address, and only to its origin, so
 * nothing that a card names can draw another credential or send this one elsewhere.
 */
export function fetchAbout({ parts, context, trail }: Reach, audience: string): Fetch {
  const mandate = { sender: senderOf(context), holder: holderOf(context), trail, audience, match: "below" } as const;
  const fetch = fetchWithBearer(parts, mandate);
  return async (url, init) => {
    const headers = new Headers(init?.headers);
    for (const [name, value] of Object.entries(context.trace ?? {})) headers.set(name, value);
    const response = await fetch(url, { ...init, headers }).catch((error: unknown) => {
      if (error instanceof Unreached) throw new Down(`${error.message} (${causeOf(error)})`);
      throw error instanceof Refused ? new Declined(error.message) : error;
    });
    const refusal = refusalIn(response);
    if (!refusal) return response;
    await response.body?.cancel();
    throw refusal;
  };
}

/** The answers by which a server says that it has not acted on a request. */
function refusalIn({ status, headers }: Response): Error | undefined {
  if (status === 429 || status === 503) {
    const waitMs = retryAfterMs(headers.get("retry-after"), Date.now());
    const advice = waitMs ? `, and asks for a wait of ${Math.ceil(waitMs / 1000)} s` : "";
    return new Down(`it answered with HTTP ${status}${advice}`, waitMs);
  }
  if (status === 401 || status === 403)
    return new Declined(`it answered with HTTP ${status}: the session's vaults hold no credential that it accepts`);
  const isRedirect = status >= 300 && status < 400 && status !== 304;
  return isRedirect ? new Declined("it answered with a redirect, which is not followed") : undefined;
}

export interface Document {
  readonly json: unknown;
  readonly etag: string | null;
  readonly bytes: number;
}

/** A card, a set of keys or a directory. If `known` is still current, it is not downloaded again. */
export async function readDocument(
  fetch: Fetch,
  { url, what, bytesMax, known }: { url: string; what: string; bytesMax: number; known?: Document },
  signal: AbortSignal,
): Promise<Document> {
  const headers = {
    accept: "application/json",
    "a2a-version": "1.0",
    // Left to itself, `fetch` adds `no-cache`, for which some servers send all anew.
    ...(known?.etag && { "if-none-match": known.etag, "cache-control": "max-age=0" }),
  };
  try {
    const response = await fetch(url, {
      headers,
      signal: AbortSignal.any([signal, timeoutSignal(limits.cardMs)]),
    });
    if (!response.ok) await response.body?.cancel();
    if (response.status === 304 && known) return known;
    if (!response.ok) throw new Down(`it answered with HTTP ${response.status}`);
    const body = await readBounded(response, bytesMax);
    return { json: parseBoundedJson(body.toString()), etag: response.headers.get("etag"), bytes: body.length };
  } catch (error) {
    if (error instanceof TooLarge) throw new Unacceptable(`${what} is larger than ${bytesMax} bytes`);
    if (error instanceof SyntaxError) throw new Unacceptable(`${what} is not JSON`);
    if (error instanceof Declined) throw new Declined(`${what} cannot be read: ${messageOf(error)}`);
    throw new Down(`${what} cannot be read: ${causeOf(error)}`, waitAskedBy(error));
  }
}

/** For the SDK, which reads whatever it is sent. All the streams of one such `Fetch` count together. */
export function bounded(fetch: Fetch): Fetch {
  let streamed = 0;
  const count = (chunk: Uint8Array, controller: TransformStreamDefaultController<Uint8Array>) => {
    streamed += chunk.length;
    if (streamed > limits.peerStreamBytesMax)
      throw new Unacceptable(`its stream ran past ${limits.peerStreamBytesMax} bytes`);
    controller.enqueue(chunk);
  };
  return async (url, init) => {
    const response = await fetch(url, init);
    const { status, headers, body } = response;
    if (response.ok && headers.get("content-type")?.startsWith("text/event-stream"))
      return new Response(body?.pipeThrough(new TransformStream({ transform: count })), { status, headers });
    const bytes = await readBounded(response, limits.peerReplyBytesMax).catch((error: unknown) => {
      throw error instanceof TooLarge
        ? new Unacceptable(`its reply ran past ${limits.peerReplyBytesMax} bytes`)
        : error;
    });
    const text = bytes.toString();
    try {
      parseBoundedJson(text);
    } catch {
      if (response.ok) throw new Unacceptable("its reply is not JSON, or is too intricate");
      if (status === 404 || status === 405) throw new Down(`it answered with HTTP ${status}`);
      throw new Error(`it answered with HTTP ${status}`);
    }
    return new Response(text, { status, headers });
  };
}
