import { z } from "zod";
import { checkWorkspaceArchive } from "../../blobs/archives/tar.ts";
import { TreeReader } from "../../blobs/trees/reader.ts";
import { tarOf } from "../../blobs/trees/tar.ts";
import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { sandboxName, type WorkspaceFolder } from "../../protocol/sandbox.ts";
import { childrenOf, describe, nameOf, parsePath, requireEntry } from "../../sandboxes/browse.ts";
import { HandRefusal } from "../../sandboxes/connection.ts";
import { diffOf, workspaceOf } from "../../sandboxes/diff.ts";
import { exportWorkspace, importWorkspace } from "../../sandboxes/workspace.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { download, type Replying, streamOf } from "../download.ts";
import { requireAtRest, requireOpenSession, requireSession } from "../lookup.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { route, type Services } from "../route.ts";
import { requireAttached, submitChanges } from "../sandboxes/attach.ts";
import { layersIn, positionOf, settledState, stateAt } from "./points.ts";

const inSandbox = z.strictObject({ sandbox: sandboxName.optional() });
const atEvent = inSandbox.extend({ event_id: z.string().optional() });

function explain(error: unknown): never {
  if (error instanceof ApiError) throw error;
  throw new ApiError(error instanceof HandRefusal ? 400 : 503, `The workspace could not be moved: ${messageOf(error)}`);
}

/** A sandbox's layers at an event. With none they are the latest: as it is now, or as it was when it was archived. */
async function layersAt(
  { store, sandboxes }: Services,
  session: SessionRecord,
  name: string | undefined,
  eventId: string | undefined,
  field: string,
) {
  const seq = eventId === undefined ? undefined : await positionOf(store, session, eventId, field);
  const present = await settledState(store, session, seq);
  const state = seq === undefined ? present : await stateAt(store, session, seq);
  const sandbox = requireAttached(session, name, state.settings.sandboxes);
  const now =
    seq === undefined && !session.archived_at
      ? await sandboxes.present({ tenant: session.tenant, id: sandbox.id }).catch(explain)
      : {};
  return now.own ? now : layersIn(store, session, state, sandbox);
}

async function workspaceAt(services: Services, session: SessionRecord, { sandbox, event_id }: z.infer<typeof atEvent>) {
  const reader = new TreeReader(services.store.blobs, session.tenant);
  return { reader, tree: await workspaceOf(reader, await layersAt(services, session, sandbox, event_id, "event_id")) };
}

/** Waiting for the first chunk lets a failure be a status, and not a cut stream. */
async function archiveReply(call: Replying, chunks: AsyncGenerator<Buffer>): Promise<Response> {
  const first = await chunks.next().catch(explain);
  async function* all() {
    if (!first.done) yield first.value;
    yield* chunks;
  }
  return new Response(streamOf(call, all()), { headers: { "content-type": "application/x-tar" } });
}

export const workspaceRoutes = [
  route({
    method: "PUT",
    path: "/drover/v1/sessions/:session/workspace",
    summary: "Unpack a tar archive into a workspace",
    query: inSandbox,
    body: "raw",
    async handle(call) {
      const { store, sandboxes, tenant, params, query } = call;
      const { request } = call.raw;
      const session = await requireOpenSession(store, tenant, params.session);
      requireAtRest(session, "add files");
      requireUnblocked(call.blocks, session, "change the workspace");
      const { id } = requireAttached(session, query.sandbox);
      if (!request.body) throw invalid("body: must be a tar archive");
      if (Number(request.headers.get("content-length")) > limits.archiveBytesMax) {
        throw new ApiError(413, `The archive is over ${limits.archiveBytesMax} bytes.`);
      }
      const archive = checkWorkspaceArchive(request.body.values({ preventCancel: true }));
      const { trusted } = stanceOf(session.settings);
      const { bytes, layers, marks } = await importWorkspace(sandboxes, { tenant, id }, archive, trusted).catch(
        explain,
      );
      await store.transaction(async (tx) =>
        submitChanges(tx, await requireOpenSession(tx, tenant, session.id), call, [
          { type: "sandbox.changed", sandbox_id: id, layers, marks },
        ]),
      );
      return { type: "workspace_import", bytes };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workspace",
    summary: "Download a workspace as a tar archive",
    query: atEvent,
    async handle(call) {
      const { store, sandboxes, tenant, params, query } = call;
      const session = await requireSession(store, tenant, params.session);
      if (query.event_id === undefined && !session.archived_at)
        return archiveReply(
          call,
          exportWorkspace(sandboxes, { tenant, id: requireAttached(session, query.sandbox).id }),
        );
      const { tree, reader } = await workspaceAt(call, session, query);
      return archiveReply(call, tarOf(tree, reader));
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workspace/folder",
    summary: "List a folder of a workspace, now or at an event",
    query: atEvent.extend({
      path: z.string().optional(),
      limit: pageSize(limits.folderPageSizeMax, limits.folderPageSizeMax),
      page: cursor({ after: z.string() }),
    }),
    async handle(call): Promise<WorkspaceFolder> {
      const { path = "", limit, page } = call.query;
      const session = await requireSession(call.store, call.tenant, call.params.session);
      const folder = parsePath(path);
      const { tree } = await workspaceAt(call, session, call.query);
      const rest = childrenOf(tree, folder).filter(({ key }) => key > (page?.after ?? ""));
      return {
        data: rest.slice(0, limit).flatMap(describe),
        next_page: rest.length > limit ? encodeCursor({ after: rest[limit - 1]?.key }) : null,
      };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workspace/file",
    summary: "Download one file of a workspace, now or at an event",
    query: atEvent.extend({ path: z.string() }),
    async handle(call) {
      const session = await requireSession(call.store, call.tenant, call.params.session);
      const path = parsePath(call.query.path);
      const { tree, reader } = await workspaceAt(call, session, call.query);
      const file = requireEntry(tree, path, "file");
      const reply = download(streamOf(call, reader.content(file)), nameOf(path), "application/octet-stream");
      reply.headers.set("content-length", `${file.size}`);
      return reply;
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/diff",
    summary: "Compare a workspace at two events",
    query: inSandbox.extend({ from: z.string().optional(), to: z.string().optional() }),
    async handle(call) {
      const { sandbox, from, to } = call.query;
      const session = await requireSession(call.store, call.tenant, call.params.session);
      const after = await layersAt(call, session, sandbox, to, "to");
      // With no `from`, it is what the session has done to the workspace that its environment gave it.
      const before =
        from === undefined ? { ...after, own: undefined } : await layersAt(call, session, sandbox, from, "from");
      const reader = new TreeReader(call.store.blobs, call.tenant);
      return diffOf(reader, await workspaceOf(reader, before), await workspaceOf(reader, after));
    },
  }),
];
