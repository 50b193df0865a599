import { z } from "zod";
import { ApiError, notFound } from "../../protocol/errors.ts";
import {
  type Memory,
  type MemoryPrefix,
  type MemoryView,
  memoryCreate,
  memoryUpdate,
  sha256,
} from "../../protocol/memory.ts";
import { deleteMemory, findMemories, isUnchanged, listPaths, saveMemory } from "../../store/memory/memories.ts";
import type { StoreRef } from "../../store/memory/rows.ts";
import { lockMemoryStore, requireWritable } from "../../store/memory/stores.ts";
import type { Reader } from "../../store/store.ts";
import { cursor, encodeCursor } from "../query.ts";
import { route } from "../route.ts";
import { listQuery, pageSizeOf, storeOf, viewQuery, writingOf } from "./calls.ts";

const memoriesQuery = listQuery.extend({
  path_prefix: z
    .string()
    .regex(/^\/(.*\/)?$/s, 'must start and end with "/"')
    .default("/"),
  depth: z.enum(["0", "1"], "must be 0 or 1").default("0"),
  page: cursor({ after: z.string() }),
});

/** What a listing has left to show, in order. A folder ends with a slash, which no memory's path does. */
function pathsToList(paths: string[], { path_prefix: prefix, depth, page }: z.infer<typeof memoriesQuery>): string[] {
  const rollUp = (path: string) => path.slice(0, path.indexOf("/", prefix.length) + 1 || undefined);
  const inside = paths.filter((path) => path.startsWith(prefix));
  return [...new Set(depth === "1" ? inside.map(rollUp) : inside)].filter((path) => path > (page?.after ?? "")).sort();
}

async function requireMemory(reader: Reader, ref: StoreRef, id: string, view: MemoryView): Promise<Memory> {
  const [memory] = await findMemories(reader, ref, "id", [id], view);
  if (!memory) throw notFound("memory", id);
  return memory;
}

function requireDigest(memory: Memory, expected: string | undefined): void {
  if (expected === undefined || expected === memory.content_sha256) return;
  throw new ApiError(409, `The content of memory ${memory.id} does not have the expected SHA-256. Read it again.`, {
    type: "memory_precondition_failed_error",
  });
}

function inView(memory: Memory, view: MemoryView): Memory {
  return view === "full" ? memory : { ...memory, content: null };
}

export const memoriesRoutes = [
  route({
    method: "POST",
    path: "/v1/memory_stores/:store/memories",
    summary: "Create a memory",
    query: viewQuery("basic"),
    body: memoryCreate,
    async change(call, tx) {
      const writing = await writingOf(tx, call);
      requireWritable(await lockMemoryStore(tx, writing));
      return inView(await saveMemory(tx, writing, undefined, call.body.path, call.body.content), call.query.view);
    },
  }),
  route({
    method: "GET",
    path: "/v1/memory_stores/:store/memories",
    summary: "List a store's memories",
    query: memoriesQuery,
    async handle(call) {
      const { store, query } = call;
      const ref = await storeOf(store, call);
      const left = pathsToList(await listPaths(store, ref), query);
      const paths = left.slice(0, pageSizeOf(query));
      const memories = await findMemories(store, ref, "path", paths, query.view);
      const itemsAt = (path: string): (Memory | MemoryPrefix)[] =>
        path.endsWith("/") ? [{ type: "memory_prefix", path }] : memories.filter((memory) => memory.path === path);
      return {
        data: paths.flatMap(itemsAt),
        next_page: left.length > paths.length ? encodeCursor({ after: paths.at(-1) }) : null,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/memory_stores/:store/memories/:memory",
    summary: "Get a memory",
    query: viewQuery("full"),
    handle: async (call) =>
      requireMemory(call.store, await storeOf(call.store, call), call.params.memory, call.query.view),
  }),
  route({
    method: "POST",
    path: "/v1/memory_stores/:store/memories/:memory",
    summary: "Change or move a memory",
    query: viewQuery("basic"),
    body: memoryUpdate,
    async change(call, tx) {
      const { body, params, query } = call;
      const writing = await writingOf(tx, call);
      requireWritable(await lockMemoryStore(tx, writing));
      const before = await requireMemory(tx, writing, params.memory, "full");
      const path = body.path ?? before.path;
      const content = body.content ?? before.content ?? "";
      if (!isUnchanged(before, path, content)) requireDigest(before, body.precondition?.content_sha256);
      return inView(await saveMemory(tx, writing, before, path, content), query.view);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/memory_stores/:store/memories/:memory",
    summary: "Delete a memory",
    query: z.strictObject({ expected_content_sha256: sha256.optional() }),
    async change(call, tx) {
      const writing = await writingOf(tx, call);
      const memory = await requireMemory(tx, await storeOf(tx, call), call.params.memory, "basic");
      requireDigest(memory, call.query.expected_content_sha256);
      await deleteMemory(tx, writing, memory);
      return { type: "memory_deleted", id: memory.id };
    },
  }),
];
