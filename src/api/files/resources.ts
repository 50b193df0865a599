import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import { fileResourceParams, type MountedFile } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import { requireOpenSession, requireSession } from "../lookup.ts";
import { mountFile, presentFiles, resourcesOf } from "../managed/resources.ts";
import { submit } from "../managed/sessions.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { route } from "../route.ts";

function requireResource({ settings }: SessionRecord, id: string): MountedFile {
  const found = presentFiles(settings.files).find(({ resource }) => resource.id === id);
  if (!found) throw notFound("resource of this session", id);
  return found;
}

export const resourceRoutes = [
  route({
    method: "GET",
    path: "/v1/sessions/:session/resources",
    query: z.strictObject({
      limit: pageSize(limits.eventPageSizeMax, limits.eventPageSizeMax),
      page: cursor({ from: z.int32().min(0) }),
    }),
    async handle({ store, tenant, params, query: { limit, page } }) {
      const all = resourcesOf((await requireSession(store, tenant, params.session)).settings);
      const end = (page?.from ?? 0) + limit;
      return { data: all.slice(page?.from, end), next_page: end < all.length ? encodeCursor({ from: end }) : null };
    },
  }),
  route({
    method: "POST",
    path: "/v1/sessions/:session/resources",
    body: fileResourceParams,
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      const added = await mountFile(tx, session, session.settings.files, call.body, call.now);
      await submit(tx, session, call, [
        { type: "session.updated", settings: { files: [...session.settings.files, added] } },
      ]);
      return added.resource;
    },
  }),
  route({
    method: "GET",
    path: "/v1/sessions/:session/resources/:resource",
    handle: async ({ store, tenant, params }) =>
      requireResource(await requireSession(store, tenant, params.session), params.resource).resource,
  }),
  route({
    method: "DELETE",
    path: "/v1/sessions/:session/resources/:resource",
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      const gone = requireResource(session, call.params.resource);
      const files = session.settings.files.map(
        (file): MountedFile => (file === gone ? { ...file, removed: true } : file),
      );
      await submit(tx, session, call, [{ type: "session.updated", settings: { files } }]);
      return { type: "session_resource_deleted", id: gone.resource.id, session_resource_id: gone.resource.id };
    },
  }),
];
