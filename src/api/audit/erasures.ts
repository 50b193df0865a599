import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import { endUser } from "../../protocol/fields.ts";
import { findErasure, listErasures, orderErasure } from "../../store/audit/erasures.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";

export const erasureRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/erasures",
    summary: "Erase all of an end user's content",
    body: z.strictObject({ end_user: endUser }),
    // No `change`, as an idempotency key would keep a digest of the name. Asking twice does no harm.
    handle: (call) => call.store.transaction((tx) => orderErasure(tx, call, call.body.end_user)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/erasures",
    summary: "List erasures",
    query: byAgeQuery.omit({ include_archived: true }),
    handle: ({ store, tenant, query }) => pageByAge(query, (listing) => listErasures(store, tenant, listing)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/erasures/:erasure",
    summary: "Get an erasure, with its receipt",
    async handle({ store, tenant, params }) {
      const erasure = await findErasure(store, { tenant, id: params.erasure });
      if (!erasure) throw notFound("erasure", params.erasure);
      return erasure;
    },
  }),
];
