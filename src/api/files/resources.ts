import { z } from "zod";
import { invalid, notFound } from "../../protocol/errors.ts";
import { type FileResource, fileResourceParams, type MountedFile } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import { type RepositoryResource, repositoryUpdate } from "../../protocol/repository.ts";
import type { Settings } from "../../protocol/settings.ts";
import { timestamp } from "../../protocol/time.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import { dropSecretsOf } from "../../store/vaults/vaults.ts";
import { requireOpenSession, requireSession } from "../lookup.ts";
import { mountFile, presentFiles, resourcesOf } from "../managed/resources.ts";
import { submit } from "../managed/sessions.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { route } from "../route.ts";

function requireResource({ settings }: SessionRecord, id: string): FileResource | RepositoryResource {
  const files = presentFiles(settings.files).map(({ resource }) => resource);
  const found = [...files, ...settings.repositories].find((resource) => resource.id === id);
  if (!found) throw notFound("resource of this session", id);
  return found;
}

function without({ files, repositories }: Settings, gone: FileResource | RepositoryResource) {
  if (gone.type !== "file") return { repositories: repositories.filter((each) => each !== gone) };
  return { files: files.map((file): MountedFile => (file.resource === gone ? { ...file, removed: true } : file)) };
}

export const resourceRoutes = [
  route({
    method: "GET",
    path: "/v1/sessions/:session/resources",
    summary: "List a session's resources",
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
    summary: "Give a session a file",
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
    summary: "Get a resource",
    handle: async ({ store, tenant, params }) =>
      requireResource(await requireSession(store, tenant, params.session), params.resource),
  }),
  route({
    method: "POST",
    path: "/v1/sessions/:session/resources/:resource",
    summary: "Replace a repository's token",
    body: repositoryUpdate,
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      const before = requireResource(session, call.params.resource);
      if (before.type === "file") throw invalid(`Resource ${before.id} is a file, and only a repository has a token.`);
      await call.vaults.safe.saveToken(tx, session, before.id, call.body.authorization_token);
      const updated = { ...before, updated_at: timestamp(call.now) };
      const repositories = session.settings.repositories.map((each) => (each === before ? updated : each));
      await submit(tx, session, call, [{ type: "session.updated", settings: { repositories } }]);
      return updated;
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/sessions/:session/resources/:resource",
    summary: "Take a resource from a session",
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      const gone = requireResource(session, call.params.resource);
      await dropSecretsOf(tx, session, gone.id);
      await submit(tx, session, call, [{ type: "session.updated", settings: without(session.settings, gone) }]);
      return { type: "session_resource_deleted", id: gone.id, session_resource_id: gone.id };
    },
  }),
];
