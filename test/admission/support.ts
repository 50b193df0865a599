import { expect } from "vitest";
import { Holder, newTenant } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { type Rig, userMessage } from "../support/rig.ts";
import type { Json } from "../support/scripted/shapes.ts";

let tenants = 0;

/** The admin of a new tenant that has these terms, and what sets them anew as the operator. */
export async function tenantWith(rig: Rig, terms: object = {}) {
  const id = `t${++tenants}`;
  const admin = await newTenant(rig, id);
  const set = (body: object) => new Holder(rig).post(`/drover/v1/tenants/${id}/quotas`, body);
  await set(terms);
  return { id, admin, set };
}

/** The `error_code` of a 429, which must say when to come back. */
export async function refusalOf(reply: Promise<Response> | Response): Promise<string> {
  const response = await reply;
  const text = await response.text();
  expect(response.status, text).toBe(429);
  expect(Number(response.headers.get("retry-after"))).toBeGreaterThanOrEqual(1);
  const { error } = JSON.parse(text);
  const details = error.details ?? error.data;
  return details.error_code ?? details[0].reason;
}

/** What is used of each quota. Reading the trail first has the logs counted. */
export async function usedBy(admin: Holder, endUser?: string): Promise<Json> {
  await admin.get("/drover/v1/audit");
  const { quotas } = await admin.get(`/drover/v1/quotas${endUser ? `/end_users/${encodeURIComponent(endUser)}` : ""}`);
  return Object.fromEntries(Object.entries<Json>(quotas).map(([name, { used }]) => [name, used]));
}

export const nothing = { sessions: 0, sandboxes: 0, storage_bytes: 0, spend_cents: 0 };

/** Each request of the model `priced` costs a cent. */
export const pricedAt = (url: string) => ({
  priced: { provider: "anthropic", id: "priced", base_url: url, price: { input: 1000, output: 0 } },
});

export const a2aMessage = (method: string, text = "go") => ({
  jsonrpc: "2.0",
  id: 1,
  method,
  params: { message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }] } },
});
export const a2aHeaders = { "a2a-version": "1.0", "content-type": "application/json" };

/** Sends a message, and returns the idle event that ends its turn. */
export async function turn(admin: Holder, id: string, text = "go"): Promise<Json> {
  await admin.post(`/v1/sessions/${id}/events`, { events: [userMessage(text)] });
  await until(async () => (await admin.get(`/v1/sessions/${id}`)).status === "idle");
  return (await admin.get(`/v1/sessions/${id}/events?order=desc&types[]=session.status_idle`)).data[0];
}
