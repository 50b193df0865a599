import { randomBytes } from "node:crypto";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import {
  type CountedEndpoint,
  endpointCreate,
  endpointUpdate,
  type IssuedEndpoint,
  secretRotation,
  type WebhookEndpoint,
} from "../../protocol/webhooks.ts";
import { findTenant } from "../../store/identity/tenants.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { countDeliveries } from "../../store/webhooks/deliveries.ts";
import { countEndpoints, deleteEndpoint, listEndpoints, saveEndpoint } from "../../store/webhooks/endpoints.ts";
import type { Vaults } from "../../vault/vaults.ts";
import { updatedText } from "../managed/normalise.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { requireEndpoint } from "./lookup.ts";

async function counted(reader: Reader, tenant: string, endpoint: WebhookEndpoint): Promise<CountedEndpoint> {
  return { ...endpoint, deliveries: await countDeliveries(reader, { tenant, id: endpoint.id }) };
}

/** Saves an endpoint with a new secret. */
async function issue(
  tx: Transaction,
  { vaults, tenant }: { vaults: Vaults; tenant: string },
  endpoint: WebhookEndpoint,
  previous?: string,
): Promise<IssuedEndpoint> {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  await vaults.safe.saveEndpoint(tx, tenant, endpoint, previous ? [secret, previous] : [secret]);
  return { ...(await counted(tx, tenant, endpoint)), secret };
}

export const endpointRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints",
    summary: "Register a webhook endpoint",
    body: endpointCreate,
    shownOnce: "secret",
    async change(call, tx) {
      const { tenant, body, now } = call;
      // The tenant's row is the lock for the count.
      await findTenant(tx, tenant);
      if ((await countEndpoints(tx, tenant)) >= limits.webhookEndpointsMax)
        throw invalid(`A tenant has at most ${limits.webhookEndpointsMax} webhook endpoints.`);
      return issue(tx, call, {
        type: "webhook_endpoint",
        id: newId("whk"),
        url: body.url,
        description: body.description || null,
        event_types: body.event_types ?? null,
        enabled: true,
        previous_secret_expires_at: null,
        created_at: timestamp(now),
        updated_at: timestamp(now),
      });
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/webhook_endpoints",
    summary: "List webhook endpoints",
    query: byAgeQuery.omit({ include_archived: true }),
    handle: ({ store, tenant, query }) =>
      pageByAge(query, async (listing) =>
        Promise.all((await listEndpoints(store, tenant, listing)).map((endpoint) => counted(store, tenant, endpoint))),
      ),
  }),
  route({
    method: "GET",
    path: "/drover/v1/webhook_endpoints/:endpoint",
    summary: "Get a webhook endpoint, without its secret",
    handle: async ({ store, tenant, params }) =>
      counted(store, tenant, (await requireEndpoint(store, tenant, params.endpoint)).endpoint),
  }),
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints/:endpoint",
    summary: "Update, disable or enable a webhook endpoint",
    body: endpointUpdate,
    async change({ tenant, params, body, now }, tx) {
      const { endpoint: before, sealed } = await requireEndpoint(tx, tenant, params.endpoint);
      if (body.enabled && !sealed)
        throw invalid("enabled: this endpoint's secret was lost with the master key. Rotate the secret first.");
      const endpoint: WebhookEndpoint = {
        ...before,
        url: body.url ?? before.url,
        description: updatedText(before.description, body.description),
        event_types: body.event_types === undefined ? before.event_types : body.event_types,
        enabled: body.enabled ?? before.enabled,
        updated_at: timestamp(now),
      };
      await saveEndpoint(tx, tenant, endpoint, sealed);
      return counted(tx, tenant, endpoint);
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/webhook_endpoints/:endpoint/rotate_secret",
    summary: "Give a webhook endpoint a new secret",
    body: secretRotation,
    shownOnce: "secret",
    async change(call, tx) {
      const { vaults, tenant, params, body, now } = call;
      const stored = await requireEndpoint(tx, tenant, params.endpoint);
      const overlapMs = stored.sealed ? body.overlap_seconds * 1000 : 0;
      const [previous] = overlapMs ? await vaults.safe.signingSecrets(tx, stored, now) : [];
      const previous_secret_expires_at = previous ? timestamp(now + overlapMs) : null;
      return issue(tx, call, { ...stored.endpoint, previous_secret_expires_at, updated_at: timestamp(now) }, previous);
    },
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/webhook_endpoints/:endpoint",
    summary: "Delete a webhook endpoint, with its deliveries",
    async change({ tenant, params }, tx) {
      const stored = await requireEndpoint(tx, tenant, params.endpoint);
      await deleteEndpoint(tx, stored);
      return { type: "webhook_endpoint_deleted", id: stored.id };
    },
  }),
];
