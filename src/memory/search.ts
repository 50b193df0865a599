import type { Outbound } from "../net/fetch.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Report } from "../protocol/output.ts";
import { hasMemoryStores } from "../store/memory/stores.ts";
import type { Store } from "../store/store.ts";
import { createEmbedder, type Embedder, type EmbeddingConfig } from "./embedder.ts";
import type { Engine } from "./engine.ts";
import type { MemorySearch } from "./query.ts";

export type { MemorySearch } from "./query.ts";

export interface SearchOptions {
  readonly store: Store;
  readonly config: { readonly embedding?: EmbeddingConfig };
  readonly env: NodeJS.ProcessEnv;
  readonly outbound: Outbound;
  readonly say: (line: string) => void;
  readonly report: Report;
}

const byTextAlone = "Memory search is by text alone.";

/** The indexer and the search itself load once there is a memory store to work on. */
export async function startSearch(options: SearchOptions): Promise<MemorySearch> {
  const { store, config, report } = options;
  const embedder = config.embedding && (await usableEmbedder(config.embedding, options));
  let loaded: Promise<Engine> | undefined;
  let stopped = false;

  async function load(): Promise<Engine> {
    return (await import("./engine.ts")).startEngine(store, embedder, report);
  }
  const engine = () => (loaded ??= load());
  const wake = () => void engine().then((started) => started.wake(), report);

  store.signals.on("memory", wake);
  // In a cluster, the first memory may be written on another node.
  if (store.news.isShared || (await hasMemoryStores(store))) wake();
  return {
    search: async (query) =>
      stopped ? Promise.reject(new Error("Search has stopped.")) : (await engine()).search(query),
    async [Symbol.asyncDispose]() {
      stopped = true;
      store.signals.off("memory", wake);
      await (await loaded)?.[Symbol.asyncDispose]();
    },
  };
}

async function usableEmbedder(config: EmbeddingConfig, options: SearchOptions): Promise<Embedder | undefined> {
  try {
    const embedder = createEmbedder(config, options);
    await options.store.search.enableVectors();
    return embedder;
  } catch (error) {
    options.say(`${byTextAlone} ${messageOf(error).replace(/\s+/g, " ")}`);
    return undefined;
  }
}
