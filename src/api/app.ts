import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { digestOf } from "../blobs/blobs.ts";
import { originHeader } from "../models/models.ts";
import { ApiError, diskFullMessage, invalid, isDiskFull } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { clip, type TextGate } from "../protocol/text.ts";
import { once } from "../store/idempotency.ts";
import type { Authenticate } from "./auth.ts";
import { check, readForm, readJson, readQuery } from "./request.ts";
import type { Call, Route, Services } from "./route.ts";
import { routes, unbuiltFeature } from "./routes.ts";

export interface AppOptions {
  readonly services: Services;
  readonly authenticate: Authenticate;
  readonly gate: TextGate;
  /** What this server marks its own model requests with. */
  readonly origin: string;
  readonly report: (error: unknown) => void;
}

type Env = { Bindings: HttpBindings };

export function createApp(options: AppOptions): Hono<Env> {
  const app = new Hono<Env>();
  app.use((context, next) => {
    context.env.outgoing.setHeader("request-id", newId("req"));
    return next();
  });
  app.get("/healthz", (context) => context.json({ status: "ok" }));
  for (const route of routes) app.on(route.method, route.path, (context) => serve(route, context, options));
  app.all("*", async ({ req }) => {
    if (req.header(originHeader) === options.origin) throw new ApiError(421, ownBaseUrl);
    await options.authenticate(req.raw.headers);
    const feature = unbuiltFeature(req.path);
    if (feature) throw new ApiError(501, `Drover does not support ${feature} yet.`);
    throw new ApiError(404, `There is no route ${req.method} ${clip(req.path, 200)}.`);
  });
  app.onError((error, context) => errorReply(error, context, options));
  return app;
}

const ownBaseUrl =
  "The model's base URL points at this very Drover server, which is no model provider. " +
  "ANTHROPIC_BASE_URL (or base_url) should name Drover for clients only: unset it where the server runs.";

async function serve(route: Route, context: Context<Env>, options: AppOptions): Promise<Response> {
  const request = context.req.raw;
  const caller = await options.authenticate(request.headers);
  const query = check(route.query, readQuery(request.url), "query");
  const json =
    route.method === "GET" || route.body === "raw"
      ? {}
      : await (route.form
          ? readForm(request, options.gate)
          : readJson(request).then((value) => options.gate.clean(value)));
  const body = route.body === "raw" ? undefined : check(route.body, json, "body");
  const raw = { request, response: context.env.outgoing };
  const call = {
    ...options.services,
    ...caller,
    params: context.req.param(),
    query,
    body,
    now: Date.now(),
    raw,
    gate: options.gate,
  };

  const reply =
    "handle" in route
      ? await route.handle(call)
      : await ("stage" in route ? stage(route, call, json) : change(route, call, json));
  return reply instanceof Response ? reply : context.json(reply);
}

async function stage(route: Extract<Route, { stage: unknown }>, call: Call<string, unknown, unknown>, json: unknown) {
  const staged = await route.stage(call);
  // A commit that reports a failure may still have happened, so from here on nothing is discarded.
  let made: object | undefined;
  try {
    return await change({ ...route, change: async (_, tx) => (made = await staged.change(tx)) }, call, json);
  } finally {
    if (!made) await staged.discard();
  }
}

function change(route: Extract<Route, { change: unknown }>, call: Call<string, unknown, unknown>, json: unknown) {
  const { request } = call.raw;
  const key = request.headers.get("idempotency-key");
  if (key === null) return call.store.transaction((tx) => route.change(call, tx));
  if (!key || key.length > limits.idempotencyKeyCharsMax) {
    throw invalid(`Idempotency-Key: must be 1 to ${limits.idempotencyKeyCharsMax} characters`);
  }
  const { pathname } = new URL(request.url);
  const attempt = {
    tenant: call.tenant,
    key,
    fingerprint: digestOf(JSON.stringify([route.method, pathname, json])),
    now: call.now,
  };
  return call.store.transaction((tx) =>
    once(tx, attempt, async () => {
      const reply = await route.change(call, tx);
      // A reply is erased with the session or memory store that it tells of.
      const subject = `${pathname} ${"id" in reply ? String(reply.id) : ""}`;
      return {
        reply,
        sessionId: route.method === "DELETE" ? null : (/\b(sesn|memstore)_\w+/.exec(subject)?.[0] ?? null),
      };
    }),
  );
}

function errorReply(thrown: unknown, context: Context<Env>, { gate, report }: AppOptions): Response {
  const { incoming, outgoing } = context.env;
  // A client that hangs up in mid-request is no fault of ours.
  if (!(thrown instanceof ApiError) && !incoming.errored) report(thrown);
  const { status, type, message, code, fields } = toApiError(thrown);
  const error = { type, ...gate.clean({ message, ...fields }), details: code ? { error_code: code } : undefined };
  // The SDKs retry these by default, and the answer would be the same.
  if (status === 409 || status === 501) context.header("x-should-retry", "false");
  if (status === 429) context.header("retry-after", "1");
  return context.json({ type: "error", error, request_id: outgoing.getHeader("request-id") }, status);
}

function toApiError(thrown: unknown): ApiError {
  if (thrown instanceof ApiError) return thrown;
  if (isDiskFull(thrown)) return new ApiError(507, `Nothing was stored. ${diskFullMessage}`);
  return new ApiError(500, "Drover met an internal error. The server's output has the details.");
}
