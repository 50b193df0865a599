import { fileUpload } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { deleteFile, insertFile, listFiles, readContent, writeUpload } from "../../store/files.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Store } from "../../store/store.ts";
import { download } from "../download.ts";
import { requireFileInReach } from "../identity/reach.ts";
import { requireFile } from "../lookup.ts";
import { byAgeQuery, id, listOf, pageByAge, pageSize } from "../query.ts";
import { route } from "../route.ts";
import { requireDownloadable } from "./lookup.ts";

const listQuery = byAgeQuery.omit({ include_archived: true }).extend({
  limit: pageSize(limits.eventPageSizeMax, 20),
  scope_id: id.optional(),
  ids: listOf(id),
  after_id: id.optional(),
  before_id: id.optional(),
});

/** The older SDKs page by id, and the newer by cursor. */
async function cursorAt(store: Store, caller: Caller, fileId: string, back: boolean) {
  const { metadata } = (await requireFileInReach(store, caller, fileId)).file;
  return { order: "desc" as const, created_at: Date.parse(metadata.created_at), id: fileId, back };
}

export const fileRoutes = [
  route({
    method: "POST",
    path: "/v1/files",
    summary: "Upload a file",
    form: true,
    body: fileUpload,
    async stage({ store, tenant, body: { file, expires_in_seconds }, now }) {
      const { default: mime } = await import("mime");
      const given = clip(file.name.split(/[/\\]/).at(-1) ?? "", 255);
      const stated = file.type === "application/octet-stream" ? "" : file.type;
      const filename = given || ["unnamed", mime.getExtension(stated)].filter(Boolean).join(".");
      const mime_type = stated || mime.getType(filename) || "application/octet-stream";
      const expiresAt = expires_in_seconds && now + expires_in_seconds * 1000;
      const about = { tenant, filename, mime_type, content: file.content, now };
      const { file: stored, staged } = await writeUpload(store, about, expiresAt);
      return {
        discard: (tx) => staged.discard(tx),
        async change(tx) {
          await staged.keep(tx);
          await insertFile(tx, stored);
          return stored.metadata;
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/files",
    summary: "List files",
    query: listQuery,
    async handle(call) {
      const { store, tenant, agentIds, query } = call;
      const { scope_id: sessionId, ids, after_id, before_id } = query;
      const anchor = after_id ?? before_id;
      const page = anchor ? await cursorAt(store, call, anchor, !after_id) : query.page;
      const found = await pageByAge({ ...query, page, limit: ids?.length ?? query.limit }, (listing) =>
        listFiles(store, tenant, { sessionId, ids, agentIds }, listing),
      );
      const has_more = (page?.back ? found.prev_page : found.next_page) !== null;
      return { ...found, has_more, first_id: found.data[0]?.id ?? null, last_id: found.data.at(-1)?.id ?? null };
    },
  }),
  route({
    method: "GET",
    path: "/v1/files/:file",
    summary: "Get a file's metadata",
    handle: async ({ store, tenant, params }) => (await requireFile(store, tenant, params.file)).metadata,
  }),
  route({
    method: "GET",
    path: "/v1/files/:file/content",
    summary: "Download a file",
    produces: "*/*",
    async handle({ store, tenant, params }) {
      const file = await requireDownloadable(store, tenant, params.file);
      return download(await readContent(store, file), file.metadata.filename, file.metadata.mime_type);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/files/:file",
    summary: "Delete a file",
    async change({ tenant, params }, tx) {
      await deleteFile(tx, await requireFile(tx, tenant, params.file));
      return { type: "file_deleted", id: params.file };
    },
  }),
];
