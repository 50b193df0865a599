import type { Report } from "../protocol/output.ts";
import { clip, isBlank } from "../protocol/text.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import type { Embedding } from "../store/memory/indexing.ts";
import { matchTerms, matchVector } from "../store/memory/search.ts";
import type { Store } from "../store/store.ts";
import type { Embedder } from "./embedder.ts";
import { fuse } from "./fuse.ts";
import { startIndexer } from "./indexer.ts";
import { searchLimits } from "./limits.ts";
import type { MemorySearch } from "./query.ts";
import { queryTerms } from "./terms.ts";

export interface Engine extends MemorySearch {
  /** There are new versions to index. */
  wake(): void;
}

export function startEngine(store: Store, embedder: Embedder | undefined, report: Report): Engine {
  const indexer = startIndexer(store, embedder, report);

  async function embedQuery(query: string, signal: AbortSignal | undefined): Promise<Embedding | undefined> {
    if (!embedder || isBlank(query)) return undefined;
    const deadline = AbortSignal.any([timeoutSignal(searchLimits.queryEmbeddingMs), ...(signal ? [signal] : [])]);
    try {
      const [embedding] = await embedder.embed("query", [query], deadline);
      if (embedding) indexer.saw(embedding.model);
      return embedding;
    } catch (error) {
      signal?.throwIfAborted();
      report(error);
      return undefined;
    }
  }

  return {
    wake: () => indexer.wake(),
    async search({ tenant, storeIds, query, limit, signal }) {
      if (storeIds.length === 0) return { by: "text", hits: [] };
      const text = clip(query, searchLimits.queryCharsMax).toWellFormed();
      // The wait comes first, so that what is deleted during it is not found.
      const embedding = await embedQuery(text, signal);
      const scope = { tenant, storeIds, limit: searchLimits.hitsMax, chunksMax: searchLimits.rankedChunksMax };
      const rankings = await Promise.all([
        matchTerms(store, scope, queryTerms(text)),
        embedding ? matchVector(store, scope, embedding) : [],
      ]);
      const hits = fuse(rankings).slice(0, Math.min(limit, searchLimits.hitsMax));
      return { by: embedding ? "text_and_vectors" : "text", hits };
    },
    async [Symbol.asyncDispose]() {
      await indexer[Symbol.asyncDispose]();
      await embedder?.[Symbol.asyncDispose]();
    },
  };
}
