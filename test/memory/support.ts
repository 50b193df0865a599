import { newMemoryStore } from "../../src/api/memory/stores.ts";
import { saveResource } from "../../src/store/catalog.ts";
import { putMemory } from "../../src/store/memory/memories.ts";
import type { Store } from "../../src/store/store.ts";

/** A new memory store that holds these files. */
export async function filledStore(store: Store, files: Record<string, string> = {}, tenant = "default") {
  const resource = newMemoryStore({ name: "notes" }, Date.now());
  await store.transaction((tx) => saveResource(tx, "memory_stores", tenant, resource));
  const by = { type: "session_actor", session_id: "sesn_1" } as const;
  const writing = { tenant, storeId: resource.id, by, now: Date.now() };
  const put = (changes: Record<string, string | null>) =>
    store.transaction(async (tx) => {
      for (const [path, content] of Object.entries(changes)) await putMemory(tx, writing, path, content);
    });
  await put(files);
  return { ...writing, resource, put };
}
