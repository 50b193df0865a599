import type { ServerResponse } from "node:http";
import { ApiError } from "../protocol/errors.ts";
import type { Report } from "../protocol/output.ts";
import { aboutRequest } from "./request-notes.ts";

export interface Replying {
  readonly raw: { readonly response: ServerResponse };
  readonly report: Report;
}

/**
 * A reply's body. A failure breaks the connection, so that a part is never taken for the whole. It is caught here, as
 * Hono would print it in a form of its own, with no secret scrubbed.
 */
export function streamOf({ raw, report }: Replying, chunks: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> {
  async function* filled() {
    try {
      // An empty chunk would end the reply.
      for await (const chunk of chunks) if (chunk.length > 0) yield chunk;
    } catch (error) {
      if (!(error instanceof ApiError)) report(error, aboutRequest(raw.response));
      raw.response.destroy();
    }
  }
  return ReadableStream.from(filled());
}

/** Bytes that a user or an agent made. No browser is to run them, and their name stays text in its header. */
export function download(content: Buffer | ReadableStream<Uint8Array>, filename: string, mimeType: string): Response {
  const encoded = encodeURIComponent(filename).replace(/['()*]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
  return new Response(content, {
    headers: {
      "content-type": mimeType,
      "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
      "content-security-policy": "sandbox",
      "x-content-type-options": "nosniff",
    },
  });
}
