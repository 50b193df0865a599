import type { MemorySearch } from "../../memory/search.ts";
import type { MountedStore } from "../../protocol/session.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { marksOfMemories } from "../../store/memory/memories.ts";
import type { Store } from "../../store/store.ts";

export interface StoreSearch {
  readonly tenant: string;
  readonly stores: readonly MountedStore[];
  readonly query: string;
  readonly limit: number;
  readonly signal: AbortSignal;
}

/** Searches a session's stores, and names each hit by where its sandbox shows it. */
export async function searchStores(
  { memory, store }: { memory: MemorySearch; store: Store },
  { stores, ...search }: StoreSearch,
) {
  const mounts = new Map(stores.map((each) => [each.memory_store_id, each.mount_path]));
  const { hits } = await memory.search({ ...search, storeIds: [...mounts.keys()] });
  let marks: readonly Mark[] = [];
  for (const [storeId, found] of Map.groupBy(hits, (hit) => hit.memory_store_id)) {
    const ids = found.map((hit) => hit.memory_id);
    marks = withMarks(marks, await marksOfMemories(store, { tenant: search.tenant, storeId }, ids));
  }
  const memories = hits.map(({ memory_store_id, path, excerpt }) => ({
    path: `${mounts.get(memory_store_id)}${path}`,
    excerpt,
  }));
  return { memories, ...(marks.length > 0 && { marks }) };
}
