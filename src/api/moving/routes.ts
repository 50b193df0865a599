import { z } from "zod";
import { limits } from "../../protocol/limits.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { download, streamOf } from "../download.ts";
import { requireSession } from "../lookup.ts";
import { route } from "../route.ts";

export const movingRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/export",
    summary: "Download a session as a bundle, for another installation",
    produces: "application/x-tar",
    async handle(call) {
      const session = await requireSession(call.store, call.tenant, call.params.session);
      requireUnblocked(call.blocks, session, "export");
      const bytes = await (await import("./export.ts")).exportSession(call, session);
      return download(streamOf(call, bytes), `${session.id}.tar`, "application/x-tar");
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/session_imports",
    summary: "Make a session from a bundle",
    query: z.strictObject({
      environment_id: z.string().optional(),
      model: z.string().max(256).optional(),
      vault_ids: z.array(z.string()).max(limits.vaultsPerSessionMax).optional(),
      memory_store_ids: z.array(z.string()).max(limits.storesPerSessionMax).optional(),
    }),
    body: "raw",
    async handle(call) {
      const upload = call.raw.request.body?.values({ preventCancel: true }) ?? [];
      return (await import("./import.ts")).importSession(call, call.query, upload);
    },
  }),
];
