import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import { ApiError } from "../protocol/errors.ts";
import { tenantHeader } from "../protocol/headers.ts";
import type { Report } from "../protocol/output.ts";
import { type TextGate } from "../protocol/text.ts";
import { traceContextIn } from "../protocol/trace-context.ts";
import type { Caller } from "../store/identity/keys.ts";
import { type Rule, requireAllowed } from "./access.ts";
import { requireRoomFor } from "./admission/draws.ts";
import { auditRequest } from "./audit/requests.ts";
import type { Authenticate } from "./auth.ts";
import { change, stage } from "./change.ts";
import type { OpenRequests } from "./identity/open-requests.ts";
import { requireReach } from "./identity/reach.ts";
import { mcpPath } from "./mcp/routes.ts";
import { toApiError } from "./refusal.ts";
import { check, readForm, readJson, readQuery } from "./request.ts";
import { aboutRequest, noteOn } from "./request-notes.ts";
import type { Route, Services } from "./route.ts";

/** One request's way from its key to its route, and back as a reply or a refusal. */

export interface App {
  readonly services: Services;
  readonly authenticate: Authenticate;
  readonly gate: TextGate;
  readonly report: Report;
  readonly openRequests: OpenRequests;
}

export type Env = { Bindings: HttpBindings };

/** Every request that may change something, and every one that is forbidden, goes into the audit trail. */
export async function serve(route: Route, rule: Rule, context: Context<Env>, app: App): Promise<Response> {
  const request = context.req.raw;
  const caller = await app.services.admission.rates.admit(route, request, () => app.authenticate(request.headers));
  noteOn(context.env.outgoing, { caller });
  const audit = (status: number, id?: unknown) => {
    const { method, path, hot } = route;
    const { tenant, actor } = caller;
    const answered = { tenant, actor, method, path, params: context.req.param(), status, now: Date.now() };
    const audited = auditRequest(app.services, typeof id === "string" ? { ...answered, id } : answered).catch(
      app.report,
    );
    return hot ? undefined : audited;
  };
  const reply = await perform(route, rule, caller, context, app).catch(async (error: unknown) => {
    await audit(toApiError(error).status);
    throw error;
  });
  await (reply instanceof Response ? audit(reply.status) : audit(200, reply && "id" in reply && reply.id));
  return reply instanceof Response ? reply : context.json(reply);
}

/** All that can be decided before the body is read. */
async function admit(route: Route, rule: Rule, caller: Caller, context: Context<Env>, { services }: App) {
  const { tenant, actor, operator } = caller;
  if ((context.req.header(tenantHeader) ?? tenant) !== tenant)
    throw new ApiError(403, `${tenantHeader}: this key belongs to "${tenant}".`);
  // A tenant's admin can block keys, and must not be able to shut the operator out.
  const blocked = !operator && services.blocks.against({ tenant, key: actor });
  if (blocked) throw new ApiError(403, `Cannot use this key: ${blocked}.`);
  requireAllowed(caller, rule);
  await requireReach(services.store, caller, route.method, context.req.param());
  return caller;
}

async function perform(route: Route, rule: Rule, caller: Caller, context: Context<Env>, app: App) {
  const { gate, report, openRequests } = app;
  const raw = { request: context.req.raw, response: context.env.outgoing };
  const { request } = raw;
  await admit(route, rule, caller, context, app);
  openRequests.watch(raw.response, caller, async () =>
    admit(route, rule, await app.authenticate(request.headers), context, app),
  );
  const params = context.req.param();
  const { admission, store } = app.services;
  if (isStream(route)) admission.streams.admit(caller, raw.response);
  await requireRoomFor(route, { admission, store, tenant: caller.tenant, params }, request);

  const query = check(route.query, readQuery(request.url), "query");
  const json =
    route.method === "GET" || route.body === "raw"
      ? {}
      : await (route.form ? readForm(request, gate) : readJson(request).then((value) => gate.clean(value)));
  const body = route.body === "raw" ? undefined : check(route.body, json, "body");
  const trace = gate.clean(traceContextIn(raw.response.req.headers));
  const call = {
    ...app.services,
    ...caller,
    trace,
    params,
    query,
    body,
    now: Date.now(),
    raw,
    gate,
    report,
    openRequests,
  };
  await rule.guard?.(call);
  if ("handle" in route) return route.handle(call);
  return "stage" in route ? stage(route, call, json) : change(route, call, json);
}

/** A2A and MCP learn from the body whether a request is one, and ask then. */
function isStream({ produces, path }: Route): boolean {
  return (produces === "text/event-stream" && path !== mcpPath) || path.includes("/ports/");
}

export function errorReply(
  thrown: unknown,
  context: Context<Env>,
  { gate, report }: Pick<App, "gate" | "report">,
  route?: Route,
): Response {
  const { incoming, outgoing } = context.env;
  // A client that hangs up in mid-request is no fault of ours.
  if (!(thrown instanceof ApiError) && !incoming.errored) report(thrown, aboutRequest(outgoing));
  const refusal = toApiError(thrown);
  noteOn(outgoing, { refusal });
  const { status, type, message, code, fields, details, retryAfterSeconds } = refusal;
  // The rest of the body is read only for a moment, and then the connection is closed, perhaps under the next request.
  // `Connection: close` would close it at once, and a client that is still sending would lose this reply.
  if (!incoming.complete) outgoing.setHeader("keep-alive", "timeout=0");
  if (retryAfterSeconds) outgoing.setHeader("retry-after", retryAfterSeconds);
  // The change may have been made, and without a key a repeat would make it again.
  if (code === "outcome_unknown" && !context.req.header("idempotency-key"))
    outgoing.setHeader("x-should-retry", "false");
  if (route?.refuse) return route.refuse(refusal, gate.clean(message), context.req.raw);
  const error = {
    type,
    ...gate.clean({ message, ...fields }),
    details: code ? { error_code: code, ...details } : undefined,
  };
  // The SDKs retry these by default, and the answer would be the same.
  if (status === 409 || status === 501 || refusal.reason === "quota") context.header("x-should-retry", "false");
  return context.json({ type: "error", error, request_id: outgoing.getHeader("request-id") }, status);
}
