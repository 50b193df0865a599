import type { Report } from "../protocol/output.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import {
  advanceIndex,
  forgetOtherVectors,
  type IndexChange,
  type IndexPlace,
  listUnembedded,
  listUnindexed,
  noteEmbeddingFailure,
  saveVector,
  storesBehind,
} from "../store/memory/indexing.ts";
import type { Store } from "../store/store.ts";
import { chunksOf, documentOf } from "./chunks.ts";
import type { Embedder } from "./embedder.ts";
import { searchLimits } from "./limits.ts";
import { startWorker } from "./worker.ts";

export interface Indexer extends AsyncDisposable {
  wake(): void;
  /** Tells it which model answers now, so that it embeds again whatever another one did. */
  saw(model: string): void;
}

/** All that is left to do is in the store, so a restart loses nothing. Text never waits for the embedding model. */
export function startIndexer(store: Store, embedder: Embedder | undefined, report: Report): Indexer {
  // Until the model has answered, vectors of any length may be its own.
  let wanted = `${embedder?.name}%`;
  let adopted: string | undefined;

  const queue = store.news.isShared ? store.queue : undefined;
  const sharedAs = (name: string) => queue && ((run: () => Promise<void>) => queue.share(name, run));

  async function embed(stop: AbortSignal): Promise<boolean> {
    if (!embedder) return false;
    const model = wanted;
    const forget = () => store.transaction((tx) => forgetOtherVectors(tx, model, searchLimits.forgetChunksMax));
    if (model !== adopted && (await forget())) return true;
    adopted = model;
    const latest = await embedSome(store, embedder, stop);
    wanted = latest ?? wanted;
    return latest !== undefined;
  }

  async function index(stop: AbortSignal): Promise<boolean> {
    const behind = await storesBehind(store, searchLimits.indexStoresMax);
    for (const each of behind) if (!stop.aborted) await indexSome(store, each);
    if (behind.length > 0) vectors.wake();
    return behind.length > 0;
  }

  const vectors = startWorker(embed, report, sharedAs("embedder"));
  const text = startWorker(index, report, sharedAs("indexer"));
  const models = store.news.topic<string>("embedding model");
  const listening = models.on((model) => {
    wanted = model;
    vectors.wake();
  });
  text.wake();
  vectors.wake();
  return {
    wake: () => text.wake(),
    saw(model) {
      if (model !== wanted) models.tell(model);
    },
    async [Symbol.asyncDispose]() {
      listening[Symbol.dispose]();
      await Promise.all([text[Symbol.asyncDispose](), vectors[Symbol.asyncDispose]()]);
    },
  };
}

async function indexSome(store: Store, place: IndexPlace): Promise<void> {
  const changes: IndexChange[] = [];
  let bytes = 0;
  for (const version of await listUnindexed(store, place, searchLimits.indexVersionsMax)) {
    const { path, content, operation } = version;
    const chunks = path !== null && content !== null ? chunksOf(path, content) : undefined;
    changes.push({ ...version, chunks: operation === "deleted" ? [] : chunks });
    bytes += Buffer.byteLength(content ?? "");
    if (bytes >= searchLimits.indexBytes) break;
  }
  await store.transaction((tx) => advanceIndex(tx, place, changes));
}

/** Resolves to the model that answered, or to undefined if nothing was waiting. */
async function embedSome(store: Store, embedder: Embedder, stop: AbortSignal): Promise<string | undefined> {
  const waiting = await listUnembedded(store, searchLimits.embedChunksMax);
  // Each failure halves the batch, so a chunk that the model refuses ends up alone, behind all the others.
  const size = Math.ceil(searchLimits.embedChunksMax / 2 ** Math.min(waiting[0]?.failures ?? 0, 30));
  const batch = waiting.filter((chunk) => chunk.failures === waiting[0]?.failures).slice(0, size);
  if (batch.length === 0) return undefined;
  const documents = batch.map(({ path, text }) => documentOf(path, text));
  const signal = AbortSignal.any([stop, timeoutSignal(searchLimits.embedMs)]);
  const embeddings = await embedder.embed("document", documents, signal).catch(async (error: unknown) => {
    if (!stop.aborted)
      await store.transaction((tx) =>
        noteEmbeddingFailure(
          tx,
          batch.map(({ n }) => n),
        ),
      );
    throw error;
  });
  await store.transaction(async (tx) => {
    for (const [index, embedding] of embeddings.entries()) {
      const chunk = batch[index];
      if (chunk) await saveVector(tx, chunk.n, embedding);
    }
  });
  return embeddings[0]?.model;
}
