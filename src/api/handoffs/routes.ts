import { Hono } from "hono";
import { z } from "zod";
import { blobsRequest, type Handoff, handoffExtent, installationId, offerText } from "../../protocol/handoff.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { sandboxName } from "../../protocol/sandbox.ts";
import { handoffView, listHandoffs } from "../../store/sandboxes/handoffs.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { streamOf } from "../download.ts";
import { positionOf } from "../drover/points.ts";
import { requireScope } from "../identity/reach.ts";
import { requireAtRest, requireOpenSession, requireSession } from "../lookup.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { check, readJson } from "../request.ts";
import { route } from "../route.ts";
import type { App, Env } from "../serve.ts";

const extent = handoffExtent.default("workspace");

export const handoffRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/offers",
    summary: "Offer a sandbox's files to another installation",
    body: z.strictObject({
      recipient: installationId,
      sandbox: sandboxName.optional(),
      event_id: z.string().optional(),
      extent,
      expires_in_seconds: z
        .int()
        .min(1)
        .max(limits.offerLifeMsMax / 1000)
        .optional(),
    }),
    async handle(call): Promise<Handoff & { offer: string }> {
      const { recipient, sandbox: name, event_id, extent, expires_in_seconds } = call.body;
      requireScope(call, "sessions:read", "Offering a sandbox");
      const session = await requireSession(call.store, call.tenant, call.params.session);
      const seq = event_id === undefined ? undefined : await positionOf(call.store, session, event_id, "event_id");
      const terms = { id: newId("hoff"), recipient, extent, lifeMs: expires_in_seconds && expires_in_seconds * 1000 };
      const { record, offer } = await (await import("./offers.ts")).offerSandbox(call, session, {
        ...terms,
        name,
        seq,
      });
      return { ...handoffView(record), offer };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/handoffs",
    summary: "Take another installation's offer as a session's workspace",
    body: z.strictObject({ offer: offerText, extent }),
    async stage(call) {
      const { store, tenant, params, body } = call;
      const seen = await requireOpenSession(store, tenant, params.session);
      requireAtRest(seen, "take a handoff");
      requireUnblocked(call.blocks, seen, "take a handoff");
      const { adopt, pullFor } = await import("./adopt.ts");
      const arrival = await pullFor(call, { token: body.offer, extent: body.extent, into: seen });
      return {
        discard: () => arrival.discard(),
        async change(tx) {
          const session = await requireOpenSession(tx, tenant, seen.id);
          requireAtRest(session, "take a handoff");
          return handoffView(await adopt(tx, call, session, arrival));
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/handoffs",
    summary: "List what a session has offered and received",
    query: byAgeQuery.omit({ include_archived: true }),
    async handle({ store, tenant, params, query }) {
      const session = await requireSession(store, tenant, params.session);
      return pageByAge(query, (listing) => listHandoffs(store, session, listing));
    },
  }),
];

/** An offer's recipient has no key here. It signs its request. */
export function offeredBlobs({ services, report }: Pick<App, "services" | "report">): Hono<Env> {
  return new Hono<Env>().post("/handoffs/:tenant/:id/blobs", async ({ req, env }) => {
    const { bundleOfBlobs, requireOffered } = await import("../../sandboxes/handoff/serve.ts");
    const proof = /^Bearer +(.+)$/i.exec(req.header("authorization") ?? "")?.[1] ?? "";
    const record = await requireOffered(services, req.param("tenant"), req.param("id"), proof);
    const session = await requireSession(services.store, record.tenant, record.session_id);
    requireUnblocked(services.blocks, session, "hand over a sandbox");
    const { digests } = check(blobsRequest, await readJson(req.raw), "body") as z.infer<typeof blobsRequest>;
    const bundle = await bundleOfBlobs(services.store, record, digests);
    const body = streamOf({ raw: { response: env.outgoing }, report }, bundle);
    return new Response(body, { headers: { "content-type": "application/x-tar" } });
  });
}
