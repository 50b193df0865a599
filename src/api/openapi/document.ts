import { z } from "zod";
import { notBuilt } from "../../protocol/fields.ts";
import { formFile } from "../../protocol/files.ts";
import { tenantHeader } from "../../protocol/headers.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { ruleOf } from "../access.ts";
import type { Route } from "../route.ts";
import type { Replies, Schema } from "./replies.ts";

const text = { type: "string" };
const bytes = { type: "string", format: "binary" };
const json = (schema: Schema) => ({ "application/json": { schema } });

const error = {
  type: "object",
  properties: {
    type: { const: "error" },
    error: { type: "object", properties: { type: text, message: text }, required: ["type", "message"] },
    request_id: text,
  },
  required: ["type", "error"],
};

const keyless = (summary: string, mediaType: string) => ({
  get: {
    summary,
    tags: ["server"],
    security: [],
    responses: { 200: { description: "Success", content: { [mediaType]: {} } } },
  },
});

const readiness = {
  get: {
    ...keyless("See whether the server should be sent requests", "application/json").get,
    responses: {
      200: { description: "It should", content: json({ type: "object", properties: { status: { const: "ready" } } }) },
      503: { description: "It should not, and why", content: json({ type: "object", properties: { status: text } }) },
    },
  },
};

const metrics = {
  get: {
    ...keyless("Get the metrics, for Prometheus", "text/plain").get,
    description: "Only for the operator, or with DROVER_METRICS_TOKEN as a bearer token.",
    security: [{ key: [] }, { bearer: [] }],
  },
};

/** OpenAPI 3.1. Requests are described by the schemas that check them, and replies by the types that they are held to. */
export function documentOf(routes: readonly Route[], replies: Replies, version: string): object {
  const byPath = Map.groupBy(routes, ({ path }) => path.replace(/:(\w+)/g, "{$1}"));
  const paths = [...byPath].map(([path, all]) => [
    path,
    Object.fromEntries(all.map((route) => [route.method.toLowerCase(), operationOf(route, replies)])),
  ]);
  return {
    openapi: "3.1.0",
    info: {
      title: "Drover",
      version,
      description: "Routes under /v1/ are the Claude Managed Agents API. Those under /drover/v1/ are Drover's own.",
    },
    // Relative to this document, so that it holds behind a reverse proxy.
    servers: [{ url: "." }],
    security: [{ key: [] }, { bearer: [] }],
    paths: {
      ...Object.fromEntries(paths),
      "/": keyless("Open the console", "text/html"),
      "/.well-known/jwks.json": keyless("Get the key that this installation signs with", "application/json"),
      "/healthz": keyless("See that the server is up", "application/json"),
      "/readyz": readiness,
      "/metrics": metrics,
      "/openapi.json": keyless("Get this document", "application/json"),
    },
    components: {
      schemas: { ...replies.schemas, Error: error },
      responses: {
        Error: { description: "A refusal or a failure", content: json({ $ref: "#/components/schemas/Error" }) },
      },
      parameters: {
        tenant: { name: tenantHeader, in: "header", schema: text, description: "The tenant that the operator acts in" },
        idempotency: {
          name: "idempotency-key",
          in: "header",
          schema: text,
          description: "Makes a repeat change nothing",
        },
      },
      securitySchemes: {
        key: { type: "apiKey", in: "header", name: "x-api-key" },
        bearer: { type: "http", scheme: "bearer" },
      },
    },
  };
}

function operationOf(route: Route, replies: Replies): object {
  const { method, path, summary, produces = "application/octet-stream" } = route;
  const { scopes } = ruleOf(route);
  const reply = replies.routes[`${method} ${path}`];
  const headers = "handle" in route ? ["tenant"] : ["tenant", "idempotency"];
  return {
    operationId: method.toLowerCase() + path.replace("/v1", "").replace(/\/:/g, "_by_").replaceAll("/", "_"),
    summary,
    description: scopes.length > 0 ? `Needs one of the scopes ${scopes.join(", ")}.` : "Only for the operator.",
    tags: [/v1\/(\w+)/.exec(path)?.[1]],
    parameters: [
      ...[...path.matchAll(/:(\w+)/g)].map(([, name]) => ({ name, in: "path", required: true, schema: text })),
      ...(route.query ? queryOf(route.query) : []),
      ...headers.map((name) => ({ $ref: `#/components/parameters/${name}` })),
    ],
    requestBody: bodyOf(route),
    responses: {
      200: { description: "Success", content: reply ? json(reply) : { [produces]: { schema: bytes } } },
      default: { $ref: "#/components/responses/Error" },
    },
  };
}

/** Schemas that check something other than what is sent. */
const asSent = new Map<unknown, Schema>([
  [formFile, bytes],
  [notBuilt, { type: "null", description: "Not supported by Drover yet" }],
]);

/** Python's expressions, among others, know no Unicode classes. A pattern that cannot do without one is left out. */
function portable(pattern: string): string | undefined {
  const controls = String.raw`\x00-\x1f\x7f-\x9f`;
  const spelt = pattern.replaceAll(String.raw`\P{Cc}`, `[^${controls}]`).replaceAll(String.raw`\p{Cc}`, controls);
  return /\\p\{/i.test(spelt) ? undefined : spelt;
}

function schemaOf(schema: z.ZodType, io: "input" | "output") {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    cycles: "throw",
    override({ zodSchema, jsonSchema }) {
      for (const part of [jsonSchema, ...(jsonSchema.allOf ?? [])]) part.pattern &&= portable(part.pattern);
      const truth = asSent.get(zodSchema);
      if (!truth) return;
      for (const key of Object.keys(jsonSchema)) delete jsonSchema[key];
      Object.assign(jsonSchema, truth);
    },
  });
  return rest;
}

/** Numbers, flags and lists arrive as text, and are best described by what that text is read as. */
function queryOf(query: z.ZodType): object[] {
  const [sent, read] = [schemaOf(query, "input"), schemaOf(query, "output")];
  const typeOf = (schema: unknown) => (isJsonObject(schema) ? schema.type : undefined);
  return Object.entries(sent.properties ?? {}).flatMap(([name, given]) => {
    const taken = read.properties?.[name];
    if (typeOf(given) === "null") return [];
    const schema = typeOf(given) === "string" && typeOf(taken) !== "boolean" ? given : taken;
    return { name, in: "query", required: sent.required?.includes(name) ?? false, schema };
  });
}

function bodyOf({ body, form }: Route): object | undefined {
  if (body === "raw") return { required: true, content: { "application/octet-stream": { schema: bytes } } };
  if (!body) return undefined;
  const schema = schemaOf(body, "input");
  return {
    required: !body.safeParse({}).success,
    content: form ? { "multipart/form-data": { schema } } : json(schema),
  };
}
