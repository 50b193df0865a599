import { z } from "zod";
import { checkWorkspaceArchive } from "../../blobs/archives/tar.ts";
import { TreeReader } from "../../blobs/trees/reader.ts";
import { tarOf } from "../../blobs/trees/tar.ts";
import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { sandboxName } from "../../protocol/sandbox.ts";
import { HandRefusal } from "../../sandboxes/connection.ts";
import { diffOf, workspaceOf } from "../../sandboxes/diff.ts";
import { exportWorkspace, importWorkspace } from "../../sandboxes/workspace.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import { requireAtRest, requireOpenSession, requireSession } from "../lookup.ts";
import { route } from "../route.ts";
import { requireAttached, submitChanges } from "../sandboxes/attach.ts";
import { layersIn, positionOf, settledState, stateAt } from "./points.ts";

const inSandbox = z.strictObject({ sandbox: sandboxName.optional() });

function explain(error: unknown): never {
  if (error instanceof ApiError) throw error;
  throw new ApiError(error instanceof HandRefusal ? 400 : 503, `The workspace could not be moved: ${messageOf(error)}`);
}

/** From the checkpoints alone, so no sandbox is woken. Without a position it is the latest. */
async function workspaceAt(
  store: Store,
  reader: TreeReader,
  session: SessionRecord,
  name: string | undefined,
  seq?: number,
) {
  const present = await settledState(store, session, seq);
  const state = seq === undefined ? present : await stateAt(store, session, seq);
  return workspaceOf(
    reader,
    await layersIn(store, session, state, requireAttached(session, name, state.settings.sandboxes)),
  );
}

/** Waiting for the first chunk lets a failure be a status, and not a cut stream. */
async function archiveReply(chunks: AsyncGenerator<Buffer>): Promise<Response> {
  const first = await chunks.next().catch(explain);
  async function* all() {
    if (!first.done) yield first.value;
    for await (const chunk of chunks) if (chunk.length > 0) yield chunk;
  }
  return new Response(ReadableStream.from(all()), { headers: { "content-type": "application/x-tar" } });
}

export const workspaceRoutes = [
  route({
    method: "PUT",
    path: "/drover/v1/sessions/:session/workspace",
    query: inSandbox,
    body: "raw",
    async handle(call) {
      const { store, sandboxes, tenant, params, query } = call;
      const { request } = call.raw;
      const session = await requireOpenSession(store, tenant, params.session);
      requireAtRest(session, "add files");
      const { id } = requireAttached(session, query.sandbox);
      if (!request.body) throw invalid("body: must be a tar archive");
      if (Number(request.headers.get("content-length")) > limits.archiveBytesMax) {
        throw new ApiError(413, `The archive is over ${limits.archiveBytesMax} bytes.`);
      }
      const archive = checkWorkspaceArchive(request.body.values({ preventCancel: true }));
      const { bytes, layers } = await importWorkspace(sandboxes, { tenant, id }, archive).catch(explain);
      await store.transaction(async (tx) =>
        submitChanges(tx, await requireOpenSession(tx, tenant, session.id), call, [
          { type: "sandbox.changed", sandbox_id: id, layers },
        ]),
      );
      return { type: "workspace_import", bytes };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workspace",
    query: inSandbox.extend({ event_id: z.string().optional() }),
    async handle({ store, sandboxes, tenant, params, query: { sandbox, event_id } }) {
      const session = await requireSession(store, tenant, params.session);
      if (event_id === undefined && !session.archived_at)
        return archiveReply(exportWorkspace(sandboxes, { tenant, id: requireAttached(session, sandbox).id }));
      const seq = event_id === undefined ? undefined : await positionOf(store, session, event_id, "event_id");
      const reader = new TreeReader(store.blobs, tenant);
      return archiveReply(tarOf(await workspaceAt(store, reader, session, sandbox, seq), reader));
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/diff",
    query: inSandbox.extend({ from: z.string().optional(), to: z.string().optional() }),
    async handle({ store, tenant, params, query: { sandbox, from, to } }) {
      const session = await requireSession(store, tenant, params.session);
      const reader = new TreeReader(store.blobs, tenant);
      const at = async (eventId: string | undefined, field: string) =>
        workspaceAt(
          store,
          reader,
          session,
          sandbox,
          eventId === undefined ? undefined : await positionOf(store, session, eventId, field),
        );
      const after = await at(to, "to");
      if (from !== undefined) return diffOf(reader, await at(from, "from"), after);
      // With no `from`, it is what the session has done to the workspace that its environment gave it.
      const state = await stateAt(
        store,
        session,
        to === undefined ? undefined : await positionOf(store, session, to, "to"),
      );
      const { own: _, ...lower } = await layersIn(
        store,
        session,
        state,
        requireAttached(session, sandbox, state.settings.sandboxes),
      );
      return diffOf(reader, await workspaceOf(reader, lower), after);
    },
  }),
];
