import { z } from "zod";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { deliveryStatuses, pingType, webhookEventOf } from "../../protocol/webhooks.ts";
import { addDelivery, listDeliveries, replayDeliveries } from "../../store/webhooks/deliveries.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { requireDelivery, requireEnabled, requireEndpoint } from "./lookup.ts";

export const deliveryRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints/:endpoint/ping",
    summary: "Send a test event to a webhook endpoint, with no retry",
    async change({ tenant, params, now }, tx) {
      const { id } = requireEnabled(await requireEndpoint(tx, tenant, params.endpoint));
      return addDelivery(tx, { tenant, id }, webhookEventOf({ type: pingType, id }, newId("whe"), tenant, now), 0);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/webhook_endpoints/:endpoint/deliveries",
    summary: "List the deliveries to a webhook endpoint",
    query: byAgeQuery.omit({ include_archived: true }).extend({ status: z.enum(deliveryStatuses).optional() }),
    async handle({ store, tenant, params, query }) {
      const endpoint = await requireEndpoint(store, tenant, params.endpoint);
      return pageByAge(query, (listing) => listDeliveries(store, endpoint, query.status, listing));
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/webhook_endpoints/:endpoint/deliveries/:delivery",
    summary: "Get a delivery",
    handle: async ({ store, tenant, params }) =>
      requireDelivery(store, await requireEndpoint(store, tenant, params.endpoint), params.delivery),
  }),
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints/:endpoint/deliveries/:delivery/replay",
    summary: "Send a delivery again, now",
    async change({ tenant, params, now }, tx) {
      const endpoint = requireEnabled(await requireEndpoint(tx, tenant, params.endpoint));
      const { id } = await requireDelivery(tx, endpoint, params.delivery);
      await replayDeliveries(tx, endpoint, { id }, now);
      return requireDelivery(tx, endpoint, id);
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints/:endpoint/replay",
    summary: "Send all of an endpoint's failed deliveries again",
    async handle({ store, tenant, params, now }) {
      // In batches, as every session waits while a transaction is open.
      for (let replayed = 0; ; ) {
        const batch = await store.transaction(async (tx) => {
          const endpoint = requireEnabled(await requireEndpoint(tx, tenant, params.endpoint));
          return replayDeliveries(tx, endpoint, { failedBefore: now }, now);
        });
        replayed += batch;
        if (batch < limits.webhookBatchRows) return { type: "webhook_replay", replayed };
      }
    },
  }),
];
