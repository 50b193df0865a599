import { invalid, notFound } from "../../protocol/errors.ts";
import type { WebhookDelivery } from "../../protocol/webhooks.ts";
import type { Reader } from "../../store/store.ts";
import { type EndpointRef, findDelivery } from "../../store/webhooks/deliveries.ts";
import { findEndpoint, type StoredEndpoint } from "../../store/webhooks/endpoints.ts";

export async function requireEndpoint(reader: Reader, tenant: string, id: string): Promise<StoredEndpoint> {
  const stored = await findEndpoint(reader, { tenant, id });
  if (!stored || stored.endpoint.push) throw notFound("webhook endpoint", id);
  return stored;
}

export function requireEnabled(stored: StoredEndpoint): StoredEndpoint {
  if (!stored.endpoint.enabled) throw invalid(`Webhook endpoint ${stored.id} is disabled. Enable it first.`);
  return stored;
}

export async function requireDelivery(reader: Reader, endpoint: EndpointRef, id: string): Promise<WebhookDelivery> {
  const delivery = await findDelivery(reader, endpoint, id);
  if (!delivery) throw notFound("delivery to this endpoint", id);
  return delivery;
}
