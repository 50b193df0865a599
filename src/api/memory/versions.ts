import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import { type MemoryActor, type MemoryVersion, type MemoryView, memoryOperation } from "../../protocol/memory.ts";
import type { StoreRef } from "../../store/memory/rows.ts";
import { findVersion, listVersions, redactVersion } from "../../store/memory/versions.ts";
import type { Reader } from "../../store/store.ts";
import { createdAt, cursor, encodeCursor, id, timeBounds } from "../query.ts";
import { route } from "../route.ts";
import { listQuery, pageSizeOf, storeOf, viewQuery, writingOf } from "./calls.ts";

const versionsQuery = listQuery.extend({
  ...createdAt,
  memory_id: id.optional(),
  operation: memoryOperation.optional(),
  api_key_id: id.optional(),
  session_id: id.optional(),
  service_account_id: id.optional(),
  page: cursor({ before: z.int() }),
});

async function requireVersion(reader: Reader, ref: StoreRef, wanted: string, view: MemoryView): Promise<MemoryVersion> {
  const version = await findVersion(reader, ref, wanted, view);
  if (!version) throw notFound("memory version", wanted);
  return version;
}

export const versionRoutes = [
  route({
    method: "GET",
    path: "/v1/memory_stores/:store/memory_versions",
    summary: "List the versions of a store's memories",
    query: versionsQuery,
    async handle(call) {
      const { store, query } = call;
      const ref = await storeOf(store, call);
      // Drover has no service accounts, so none has written anything.
      if (query.service_account_id) return { data: [], next_page: null };
      const authors: MemoryActor[] = [];
      if (query.api_key_id) authors.push({ type: "api_actor", api_key_id: query.api_key_id });
      if (query.session_id) authors.push({ type: "session_actor", session_id: query.session_id });
      const size = pageSizeOf(query);
      const found = await listVersions(store, ref, {
        limit: size + 1,
        view: query.view,
        before: query.page?.before,
        memoryId: query.memory_id,
        operation: query.operation,
        authors,
        created: timeBounds(query),
      });
      return {
        data: found.slice(0, size).map(({ version }) => version),
        next_page: found.length > size ? encodeCursor({ before: found[size - 1]?.revision }) : null,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/memory_stores/:store/memory_versions/:version",
    summary: "Get a version of a memory",
    query: viewQuery("full"),
    handle: async (call) =>
      requireVersion(call.store, await storeOf(call.store, call), call.params.version, call.query.view),
  }),
  route({
    method: "POST",
    path: "/v1/memory_stores/:store/memory_versions/:version/redact",
    summary: "Erase the content of a version",
    async change(call, tx) {
      const ref = await storeOf(tx, call);
      await redactVersion(tx, await writingOf(tx, call), await requireVersion(tx, ref, call.params.version, "basic"));
      return requireVersion(tx, ref, call.params.version, "basic");
    },
  }),
];
