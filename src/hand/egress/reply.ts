import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline as chain, type Readable, type Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createBrotliDecompress, createGunzip, createInflate, createZstdDecompress } from "node:zlib";
import { Refused } from "../../net/guard.ts";
import { limits } from "../../protocol/limits.ts";
import type { Passage } from "./passage.ts";
import type { Scrubber } from "./scrub.ts";

/** Headers that concern one connection, and go no further. */
export const hopByHop = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/i;

const decoders = new Map<string, () => Transform>([
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
  ["zstd", createZstdDecompress],
]);

const listOf = (header = "") =>
  header
    .toLowerCase()
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/** Those of the codings that a client accepts which a secret could be found in. */
export function readableCodings(accepted: string | undefined): string {
  return (
    listOf(accepted)
      .filter((item) => decoders.has(item.replace(/\s*;.*/, "")))
      .join(", ") || "identity"
  );
}

/** Hands a reply to the sandbox. One that must be scrubbed arrives unpacked. */
export async function deliver(
  passage: Passage,
  reply: IncomingMessage,
  response: ServerResponse,
  scrubber: Scrubber,
): Promise<void> {
  const { statusCode = 502, rawHeaders } = reply;
  const isEmpty = [204, 304].includes(statusCode) || reply.headers["content-length"] === "0";
  const hasBody = response.req.method !== "HEAD" && !isEmpty;
  const codings = hasBody && !scrubber.isIdle ? codingsOf(reply) : [];
  const body = decoded(reply, codings);
  const isOutdated = (name: string) => codings.length > 0 && /^content-(encoding|length)$/i.test(name);
  const headers = rawHeaders.flatMap((name, index) =>
    index % 2 === 1 || hopByHop.test(name) || isOutdated(name) ? [] : [name, rawHeaders[index + 1] ?? ""],
  );
  passage.mark();
  response
    .writeHead(
      statusCode,
      headers.map((text) => scrubber.text(text)),
    )
    .flushHeaders();
  const counted = passage.inward(body);
  await pipeline(scrubber.isIdle ? counted : scrubber.stream(counted), response);
}

/** In the order in which they were applied. */
function codingsOf({ headers }: IncomingMessage): string[] {
  const all = [...listOf(headers["content-encoding"]), ...listOf(headers["transfer-encoding"])];
  return all.filter((coding) => coding !== "identity" && coding !== "chunked");
}

function decoded(reply: Readable, codings: readonly string[]): Readable {
  return codings.reduceRight((stream, coding) => {
    const decoder = codings.length <= limits.replyCodingsMax && decoders.get(coding);
    if (!decoder) throw new Refused("the reply is packed in a way that cannot be searched for secrets");
    // An error reaches whoever reads the last of them. There may be nobody, and the chain stops listening once all is written.
    return chain(stream, decoder(), () => {}).on("error", () => {});
  }, reply);
}
