import { z } from "zod";
import { type Dream, dreamCreate, dreamStatuses } from "../../protocol/dream.ts";
import { invalid, notFound } from "../../protocol/errors.ts";
import { endUser } from "../../protocol/fields.ts";
import { timestamp } from "../../protocol/time.ts";
import { findResource, saveResource } from "../../store/catalog.ts";
import { current, listDreams } from "../../store/memory/dreams.ts";
import type { Reader } from "../../store/store.ts";
import { requireScope } from "../identity/reach.ts";
import { requireSession } from "../lookup.ts";
import { asArchived } from "../managed/normalise.ts";
import { submit } from "../managed/sessions.ts";
import { byAgeQuery, listOf, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { startDream } from "./start.ts";

async function requireDream(reader: Reader, tenant: string, id: string): Promise<Dream> {
  const dream = await findResource(reader, "dreams", tenant, id);
  if (!dream) throw notFound("dream", id);
  return current(reader, tenant, dream);
}

export const dreamRoutes = [
  route({
    method: "POST",
    path: "/v1/dreams",
    summary: "Start a dream, which reorganises a memory store",
    body: dreamCreate,
    change(call, tx) {
      requireScope(call, "sessions:write", "A dream, which is a session,");
      return startDream(tx, call, call.body);
    },
  }),
  route({
    method: "GET",
    path: "/v1/dreams",
    summary: "List dreams",
    query: byAgeQuery.extend({ statuses: listOf(z.enum(dreamStatuses)), end_user: endUser.optional() }),
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) =>
        listDreams(
          store,
          tenant,
          listing,
          ({ status, drover }) =>
            (query.statuses?.includes(status) ?? true) && (query.end_user ?? drover.end_user) === drover.end_user,
        ),
      ),
  }),
  route({
    method: "GET",
    path: "/v1/dreams/:dream",
    summary: "Get a dream",
    handle: ({ store, tenant, params }) => requireDream(store, tenant, params.dream),
  }),
  route({
    method: "POST",
    path: "/v1/dreams/:dream/cancel",
    summary: "Cancel a dream",
    async change(call, tx) {
      const dream = await requireDream(tx, call.tenant, call.params.dream);
      if (dream.status === "canceled") return dream;
      if (dream.ended_at) throw invalid(`Dream ${dream.id} has already ${dream.status}.`);
      await submit(tx, await requireSession(tx, call.tenant, dream.session_id), call, [{ type: "user.interrupt" }]);
      const canceled: Dream = { ...dream, status: "canceled", ended_at: timestamp(call.now) };
      await saveResource(tx, "dreams", call.tenant, canceled);
      return canceled;
    },
  }),
  route({
    method: "POST",
    path: "/v1/dreams/:dream/archive",
    summary: "Archive a dream",
    async change({ tenant, params, now }, tx) {
      const dream = await requireDream(tx, tenant, params.dream);
      if (!dream.ended_at) throw invalid(`Dream ${dream.id} is ${dream.status}. Cancel it first.`);
      const archived = asArchived(dream, now);
      await saveResource(tx, "dreams", tenant, archived);
      return archived;
    },
  }),
];
