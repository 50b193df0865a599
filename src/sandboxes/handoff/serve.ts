import { LRUCache } from "lru-cache";
import type { BundleFile } from "../../blobs/bundle/format.ts";
import { writeBundle } from "../../blobs/bundle/write.ts";
import { TreeReader } from "../../blobs/trees/reader.ts";
import { ApiError } from "../../protocol/errors.ts";
import { blobsKind } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import { countMoved, findHandoff, type HandoffRecord, layersOfHandoff } from "../../store/sandboxes/handoffs.ts";
import type { Store } from "../../store/store.ts";
import { chunksIn, listingOf, treesOf } from "./listings.ts";
import type { HandoffParts } from "./parts.ts";
import { proverOf } from "./tokens.ts";

/** The offer, for its recipient. To anybody else, one that exists is like one that does not. */
export async function requireOffered({ store, vaults }: HandoffParts, tenant: string, id: string, proof: string) {
  const prover = await proverOf(vaults.signingKey, proof, id);
  const record = prover ? await findHandoff(store, tenant, id) : undefined;
  if (record?.direction !== "offered" || record.peer !== prover)
    throw new ApiError(403, "There is no such offer to the installation that has signed this request.");
  if (record.expires_at <= Date.now()) throw new ApiError(403, `The offer expired at ${timestamp(record.expires_at)}.`);
  return record;
}

interface Stock {
  readonly reader: TreeReader;
  readonly listings: ReadonlyMap<string, Buffer>;
  readonly chunks: ReadonlyMap<string, number>;
}

/** A pull is many requests. What is kept is decided by its key, so servers in one process can share it. */
const stocks = new LRUCache<string, Stock>({
  max: limits.handoffPullsAtOnceMax,
  ttl: limits.handoffStockMs,
  ttlAutopurge: true,
  updateAgeOnGet: true,
});

async function stockOf(store: Store, record: HandoffRecord): Promise<Stock> {
  const layers = await layersOfHandoff(store, record);
  if (!layers) throw new ApiError(404, "The offer's files are no longer kept.");
  const key = JSON.stringify([record.tenant, record.extent, layers]);
  const known = stocks.get(key);
  if (known) return known;
  const reader = new TreeReader(store.blobs, record.tenant);
  const trees = Object.values(await treesOf(reader, layers, record.extent));
  const listings = new Map(trees.map(listingOf).map(({ digest, bytes }) => [digest, bytes]));
  const stock = { reader, listings, chunks: chunksIn(...trees) };
  stocks.set(key, stock);
  return stock;
}

/** A bundle of these blobs. Only what the offer's trees name is given, whatever else their segments hold. */
export async function bundleOfBlobs(store: Store, record: HandoffRecord, digests: readonly string[]) {
  const { reader, listings, chunks } = await stockOf(store, record);
  const wanted = [...new Set(digests)];
  const stranger = wanted.find((digest) => !listings.has(digest) && !chunks.has(digest));
  if (stranger) throw new ApiError(404, `The offer has no blob ${stranger}.`);
  const lengths = wanted.flatMap((digest) => chunks.get(digest) ?? []);
  const bytes = lengths.reduce((sum, length) => sum + length, 0);
  if (bytes > limits.handoffBatchBytesMax)
    throw new ApiError(413, `Ask for ${limits.handoffBatchBytesMax} bytes of files at most.`);
  if (lengths.length > 0) await store.transaction((tx) => countMoved(tx, record, lengths.length, bytes));
  const files = wanted.map((digest): BundleFile => {
    const listing = listings.get(digest);
    const content = listing ? [listing] : reader.content({ chunks: [digest] });
    return { path: `blobs/${digest}`, size: listing?.length ?? chunks.get(digest) ?? 0, content };
  });
  return writeBundle({ kind: blobsKind, created_at: new Date().toISOString() }, files);
}
