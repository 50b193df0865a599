import { once } from "node:events";
import { type IncomingMessage, type RequestListener, request, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { routes } from "../../src/api/routes.ts";
import { bodies, dreamOf, queries, Things } from "../identity/fixtures.ts";
import { formOf, Holder, skillForm, starting } from "../identity/support.ts";
import { file, tarOf } from "../support/archives.ts";
import { type Rig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";

const table = routes
  .map((route) => ({
    ...route,
    name: `${route.method} ${route.path}`,
    pattern: new RegExp(`^${route.method} ${route.path.replace(/:\w+/g, "[^/]+")}$`),
  }))
  .sort((a, b) => a.path.split(":").length - b.path.split(":").length);
type Operation = (typeof table)[number];

/** The thing whose id a field of this name holds. */
const named = {
  agent: "agent",
  agent_id: "agent",
  agent_ids: "agent",
  environment_id: "environment",
  file_id: "file",
  instance_id: "instance",
  memory_store_id: "store",
  sandbox_id: "sandbox",
  session_id: "session",
  session_ids: "session",
  skill_id: "skill",
  vault_ids: "vault",
};

const isRequired = ({ body }: Json, field: string) => body?.shape?.[field]?.safeParse?.(undefined).success !== true;

let serial = 0;

/** The least that each route takes, where generated values would hardly ever do. */
const goodBodies: typeof bodies = {
  ...bodies,
  "POST /v1/agents": () => ({ name: "a", model: "default" }),
  "POST /v1/environments": () => ({ name: "e" }),
  "POST /v1/sessions": () => starting(),
  "POST /v1/deployments": () => starting({ name: "d", initial_events: [userMessage("go")] }),
  "POST /v1/dreams": dreamOf,
  "POST /v1/files": () => formOf("file", "a.txt", "a"),
  "POST /v1/skills": () => skillForm(),
  "POST /drover/v1/images": () => tarOf(file("bin/bash", "", 0o755)),
  "POST /drover/v1/keys": () => ({ name: "k", preset: "viewer" }),
  "POST /drover/v1/tenants": () => ({ id: `made${serial++}` }),
  "POST /drover/v1/webhook_endpoints": ({ owner }) => ({ url: owner.rig.server.url }),
  "POST /drover/v1/erasures": () => ({ end_user: "somebody" }),
  "POST /drover/v1/session_imports": async (things) =>
    (await things.owner.fetch("GET", `/drover/v1/sessions/${await things.of("session")}/export`)).bytes(),
};

/**
 * Stands between Schemathesis and the server, so that generated requests get past the look-ups. Of each four, one goes as it is,
 * and three get real ids in their path and body. Two of those keep only one generated field and parameter, beside good values
 * for what the route requires: with more, one of them is nearly always refused before the rest are looked at.
 */
export class Relay {
  readonly statuses = new Map(table.map(({ name }) => [name, [] as number[]]));
  readonly failures: string[] = [];
  readonly #rig: Rig;
  readonly #model: string;
  /** Each route has a tenant of its own, as a request may block, limit or archive the one that it is made in. */
  readonly #worlds = new Map<string, { tenant: string; things: Things }>();

  constructor(rig: Rig) {
    this.#rig = rig;
    this.#model = `anthropic/${rig.model.add(steps()).id}`;
  }

  readonly handle: RequestListener = (incoming, response) =>
    void this.#relay(incoming, response).catch((error) => {
      this.#fail(`${incoming.method} ${incoming.url}: ${error.stack}`);
      response.destroy();
    });

  async #relay(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, url } = incoming;
    const operation = table.find(({ pattern }) => pattern.test(`${method} ${url.split("?")[0]}`));
    const statuses = this.statuses.get(operation?.name) ?? [];
    const { "content-length": _, "transfer-encoding": __, ...given } = incoming.headers;
    let sent = { path: url, headers: { ...given, "x-api-key": apiKey }, body: await buffer(incoming) };
    const turn = (statuses.length + 1) % 4;
    if (operation && turn > 0) sent = await this.#madeReal(operation, sent, turn !== 2);
    // So that no request can block or limit the default tenant, in which the others are made.
    else if (operation && method !== "GET") sent.headers["anthropic-workspace-id"] ??= await this.#newTenant();

    const { port } = new URL(this.#rig.server.url);
    const headers = { ...sent.headers, "content-length": sent.body.length };
    const asking = request({ host: "127.0.0.1", port, method, path: sent.path, headers, agent: false });
    // The server may refuse a body, and hang up, while it is still being sent.
    asking.on("error", () => {}).on("socket", (socket) => socket.on("error", () => {}));
    const [reply] = (await once(asking.end(sent.body), "response")) as [IncomingMessage];
    const isStream = reply.headers["content-type"]?.startsWith("text/event-stream");
    const body = isStream ? await setTimeout(20, "").finally(() => asking.destroy()) : await buffer(reply);
    statuses.push(reply.statusCode);
    if (reply.statusCode >= 500)
      this.#fail(`${method} ${sent.path} ${sent.body.subarray(0, 2000).toString()}: ${body.toString()}`);
    const isSpent = method === "DELETE" || /archive|terminate|revoke|blocks|quotas|policy/.test(operation?.path);
    if (isSpent && method !== "GET" && reply.statusCode === 200) this.#worlds.delete(operation?.name);
    response.writeHead(reply.statusCode, { "content-type": reply.headers["content-type"] ?? "text/plain" }).end(body);
  }

  #fail(what: string): void {
    this.failures.push(what);
    console.log(`FAIL ${what}`);
  }

  async #newTenant(): Promise<string> {
    return (await new Holder(this.#rig).post("/drover/v1/tenants", { id: `tenant${serial++}` })).id;
  }

  async #worldOf({ name, path }: Operation) {
    if (!this.#worlds.has(name)) {
      const tenant = await this.#newTenant();
      this.#worlds.set(name, { tenant, things: new Things(new Holder(this.#rig, {}, tenant), path) });
    }
    return this.#worlds.get(name);
  }

  async #madeReal(operation: Operation, sent: Json, isGood: boolean) {
    const { tenant, things } = await this.#worldOf(operation);
    const hand = async () => (await things.first("/drover/v1/hands")).id;
    const own = { tenant: () => tenant, end_user: () => "somebody", hand };
    let path = operation.path;
    for (const [, name] of operation.path.matchAll(/:(\w+)/g))
      path = path.replace(`:${name}`, await (own[name]?.() ?? things.of(name)));
    const query = /\?.*/.exec(sent.path)?.[0] ?? "";
    const goodQuery = operation.name === "POST /drover/v1/images" ? `?name=made${serial++}` : queries[operation.path];
    const one = <T>(items: T[]) => items.slice(serial++ % (items.length + 1)).slice(0, 1);
    const pairs = new Map([...new URLSearchParams(goodQuery), ...one([...new URLSearchParams(query)])]);
    path += isGood ? `?${new URLSearchParams(pairs).toString()}` : query;

    const headers = { ...sent.headers, "anthropic-workspace-id": tenant };
    if (/\/work\/.*(poll|ack|heartbeat)$/.test(operation.path)) {
      const keys = `/drover/v1/environments/${await things.of("environment")}/keys`;
      headers["x-api-key"] = (await things.owner.post(keys, { name: "worker" })).secret;
    }
    // The same key with another body is refused before anything else is looked at.
    if (headers["idempotency-key"]) headers["idempotency-key"] = `key${serial++}`;
    const good = isGood ? await goodBodies[operation.name]?.(things) : undefined;
    if (good instanceof FormData || good instanceof Uint8Array) {
      const encoded = new Response(good);
      return {
        path,
        headers: { ...headers, ...Object.fromEntries(encoded.headers) },
        body: Buffer.from(await encoded.bytes()),
      };
    }
    const json = await Promise.try(() => JSON.parse(sent.body.toString())).catch(() => undefined);
    if (json?.constructor !== Object) return { path, headers, body: sent.body };
    const fields = Object.entries(json);
    const required = good ?? Object.fromEntries(fields.filter(([key]) => isRequired(operation, key)));
    const body = await this.#withIds(
      isGood ? { ...(required as object), ...Object.fromEntries(one(fields)) } : json,
      "",
      things,
    );
    return { path, headers, body: Buffer.from(JSON.stringify(body)) };
  }

  async #withIds(value: Json, field: string, things: Things): Promise<Json> {
    if (typeof value === "string" && /(^|_)model$/.test(field)) return this.#model;
    if (typeof value === "string") return Object.hasOwn(named, field) ? things.of(named[field]) : value;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return Promise.all(value.map((item) => this.#withIds(item, field, things)));
    const pairs = Object.entries(value).map(async ([key, item]) => [key, await this.#withIds(item, key, things)]);
    return Object.fromEntries(await Promise.all(pairs));
  }
}
