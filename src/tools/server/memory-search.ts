import type { MemorySearch } from "../../memory/search.ts";
import type { MountedStore } from "../../protocol/session.ts";

export interface StoreSearch {
  readonly tenant: string;
  readonly stores: readonly MountedStore[];
  readonly query: string;
  readonly limit: number;
  readonly signal: AbortSignal;
}

/** Searches a session's stores, and names each hit by where its sandbox shows it. */
export async function searchStores(memory: MemorySearch, { stores, ...search }: StoreSearch) {
  const mounts = new Map(stores.map((store) => [store.memory_store_id, store.mount_path]));
  const { hits } = await memory.search({ ...search, storeIds: [...mounts.keys()] });
  return hits.map(({ memory_store_id, path, excerpt }) => ({ path: `${mounts.get(memory_store_id)}${path}`, excerpt }));
}
