import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { HandRefusal } from "../../sandboxes/connection.ts";
import { mountsOf } from "../../sandboxes/mounts.ts";
import { exportWorkspace, importWorkspace } from "../../sandboxes/workspace.ts";
import type { SessionRecord } from "../../store/sessions.ts";
import type { Store } from "../../store/store.ts";
import { requireSession } from "../lookup.ts";
import { requireAtRest } from "../managed/sessions.ts";
import { route } from "../route.ts";

async function requireWorkspace(store: Store, tenant: string, id: string) {
  const session = await requireSession(store, tenant, id);
  if (session.archived_at) throw invalid(`Session ${id} is archived, and its workspace is gone.`);
  return session;
}

function targetOf({ tenant, id, settings }: SessionRecord) {
  return { session: { tenant, id }, mounts: mountsOf(settings) };
}

function explain(error: unknown): never {
  if (error instanceof ApiError) throw error;
  throw new ApiError(error instanceof HandRefusal ? 400 : 503, `The workspace could not be moved: ${messageOf(error)}`);
}

export const workspaceRoutes = [
  route({
    method: "PUT",
    path: "/drover/v1/sessions/:session/workspace",
    body: "raw",
    async handle({ store, hand, tenant, params, raw: { request } }) {
      const session = await requireWorkspace(store, tenant, params.session);
      requireAtRest(session, "add files");
      if (!request.body) throw invalid("body: must be a tar archive");
      if (Number(request.headers.get("content-length")) > limits.archiveBytesMax) {
        throw new ApiError(413, `The archive is over ${limits.archiveBytesMax} bytes.`);
      }
      const archive = request.body.values({ preventCancel: true });
      return {
        type: "workspace_import",
        bytes: await importWorkspace(hand, targetOf(session), archive).catch(explain),
      };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workspace",
    async handle({ store, hand, tenant, params }) {
      const chunks = exportWorkspace(hand, targetOf(await requireWorkspace(store, tenant, params.session)));
      // Packing happens for the first chunk. Waiting for it lets a failure be a status, and not a cut stream.
      const first = await chunks.next().catch(explain);
      async function* all() {
        if (!first.done) yield first.value;
        yield* chunks;
      }
      return new Response(ReadableStream.from(all()), { headers: { "content-type": "application/x-tar" } });
    },
  }),
];
