import { endUser } from "../../protocol/fields.ts";
import { newId } from "../../protocol/ids.ts";
import {
  type MemoryStore,
  type MemoryStoreCreate,
  memoryStoreCreate,
  memoryStoreUpdate,
} from "../../protocol/memory.ts";
import { timestamp } from "../../protocol/time.ts";
import { listResources, saveResource } from "../../store/catalog.ts";
import { deleteMemoryStore, requireWritable } from "../../store/memory/stores.ts";
import { requireMemoryStore } from "../lookup.ts";
import { asArchived, mergeMetadata, updatedText } from "../managed/normalise.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";

export function newMemoryStore(
  params: Omit<MemoryStoreCreate, "drover">,
  now: number,
  end_user: string | null = null,
): MemoryStore {
  return {
    type: "memory_store",
    id: newId("memstore"),
    name: params.name,
    description: params.description ?? "",
    metadata: params.metadata ?? {},
    drover: { end_user },
    created_at: timestamp(now),
    updated_at: timestamp(now),
    archived_at: null,
  };
}

export const storeRoutes = [
  route({
    method: "POST",
    path: "/v1/memory_stores",
    summary: "Create a memory store",
    body: memoryStoreCreate,
    async change({ tenant, body, now }, tx) {
      const created = newMemoryStore(body, now, body.drover?.end_user);
      await saveResource(tx, "memory_stores", tenant, created);
      return created;
    },
  }),
  route({
    method: "GET",
    path: "/v1/memory_stores",
    summary: "List memory stores",
    query: byAgeQuery.extend({ end_user: endUser.optional() }),
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) =>
        listResources(store, "memory_stores", tenant, listing, { endUser: query.end_user }),
      ),
  }),
  route({
    method: "GET",
    path: "/v1/memory_stores/:store",
    summary: "Get a memory store",
    handle: ({ store, tenant, params }) => requireMemoryStore(store, tenant, params.store),
  }),
  route({
    method: "POST",
    path: "/v1/memory_stores/:store",
    summary: "Update a memory store",
    body: memoryStoreUpdate,
    async change({ tenant, params, body, now }, tx) {
      const before = requireWritable(await requireMemoryStore(tx, tenant, params.store));
      const updated: MemoryStore = {
        ...before,
        name: body.name ?? before.name,
        description: updatedText(before.description, body.description) ?? "",
        metadata: mergeMetadata(before.metadata, body.metadata),
        updated_at: timestamp(now),
      };
      await saveResource(tx, "memory_stores", tenant, updated);
      return updated;
    },
  }),
  route({
    method: "POST",
    path: "/v1/memory_stores/:store/archive",
    summary: "Archive a memory store",
    async change({ tenant, params, now }, tx) {
      const archived = asArchived(await requireMemoryStore(tx, tenant, params.store), now);
      await saveResource(tx, "memory_stores", tenant, archived);
      return archived;
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/memory_stores/:store",
    summary: "Delete a memory store, with its memories",
    async change({ tenant, params }, tx) {
      const { id } = await requireMemoryStore(tx, tenant, params.store);
      await deleteMemoryStore(tx, { tenant, storeId: id });
      return { type: "memory_store_deleted", id };
    },
  }),
];
