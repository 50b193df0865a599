import { atMost } from "../../blobs/archives/bytes.ts";
import { digestOf } from "../../blobs/blobs.ts";
import { openBundle } from "../../blobs/bundle/read.ts";
import { readStart } from "../../net/bounded.ts";
import type { Fetch } from "../../net/fetch.ts";
import { refusalIn } from "../../net/refusal.ts";
import { ApiError, causeOf } from "../../protocol/errors.ts";
import type { Offer } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { SigningKey } from "../../vault/signing.ts";
import { refused, Unpulled } from "./parts.ts";
import { signProof } from "./tokens.ts";

export interface Line {
  readonly own: SigningKey;
  readonly offer: Offer;
  readonly fetch: Fetch;
  readonly signal: AbortSignal;
}

type Wanted = readonly [digest: string, length: number];

/** What a bundle adds to each of its files, and more. */
const wrappingBytes = 4096;

/** The blobs, a batch at a time. Each has the hash and the length that were asked for. */
export async function* pull(line: Line, wanted: Iterable<Wanted>): AsyncGenerator<Buffer> {
  let batch = new Map<string, number>();
  let bytes = 0;
  for (const [digest, length] of wanted) {
    if (
      batch.size === limits.handoffBatchBlobsMax ||
      (batch.size > 0 && bytes + length > limits.handoffBatchBytesMax)
    ) {
      yield* await pullBatch(line, batch, bytes);
      [batch, bytes] = [new Map(), 0];
    }
    batch.set(digest, length);
    bytes += length;
  }
  if (batch.size > 0) yield* await pullBatch(line, batch, bytes);
}

async function pullBatch(line: Line, batch: ReadonlyMap<string, number>, bytes: number): Promise<Buffer[]> {
  const left = new Map(batch);
  const blobs: Buffer[] = [];
  const body = await ask(line, [...batch.keys()]);
  try {
    await using bundle = await openBundle(atMost(bytes + (batch.size + 4) * wrappingBytes, body));
    for await (const file of bundle.files) {
      const digest = file.path.replace(/^blobs\//, "");
      if (!("content" in file) || left.get(digest) !== file.size)
        throw refused(`its sender gave ${JSON.stringify(clip(file.path, 80))}, which was not asked for at that length`);
      const content = Buffer.concat(await Array.fromAsync(file.content));
      if (digestOf(content) !== digest) throw refused(`the blob ${digest} has the wrong hash`);
      left.delete(digest);
      blobs.push(content);
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw new Unpulled(causeOf(error));
    throw error.code ? error : refused(`its sender's reply is not sound. ${error.message.replace(/\.$/, "")}`);
  }
  const [missing] = left.keys();
  if (missing) throw refused(`its sender left out the blob ${missing}`);
  return blobs;
}

async function ask({ own, offer, fetch, signal }: Line, digests: string[]): Promise<AsyncIterable<Uint8Array> | []> {
  const unpulled = (error: unknown) => Promise.reject(new Unpulled(causeOf(error)));
  const response = await fetch(offer.blobs_url, {
    method: "POST",
    headers: { authorization: `Bearer ${await signProof(own, offer)}`, "content-type": "application/json" },
    body: JSON.stringify({ digests }),
    redirect: "error",
    signal: AbortSignal.any([signal, timeoutSignal(limits.handoffBatchMs)]),
  }).catch(unpulled);
  if (response.ok) return response.body ?? [];
  const { bytes } = await readStart(response, limits.errorCharsMax).catch(unpulled);
  const said = refusalIn(bytes.toString());
  const reason = `its sender answered with HTTP ${response.status}${said ? `: ${clip(said, 200).replace(/\.$/, "")}` : ""}`;
  throw response.status >= 500 || response.status === 429 ? new Unpulled(reason) : refused(reason);
}
