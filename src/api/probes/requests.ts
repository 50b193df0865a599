import type { HttpBindings } from "@hono/node-server";
import type { Context, MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import type { Say } from "../../protocol/output.ts";
import type { Metrics } from "../../telemetry/metrics/metrics.ts";
import { aboutRequest, notesOn } from "../request-notes.ts";

export type Env = { Bindings: HttpBindings };

/** What nginx says of a client that left before it was answered. */
const clientLeft = 499;

/** Counts requests by their route's pattern, and prints a line for each if it is given a way to. */
export class RequestCounter {
  readonly #counted: Metrics;
  readonly #say: Say | undefined;
  readonly #open = new Set<Context<Env>>();

  constructor(counted: Metrics, say?: Say) {
    this.#counted = counted;
    this.#say = say;
  }

  readonly middleware: MiddlewareHandler<Env> = (context, next) => {
    const start = performance.now();
    this.#open.add(context);
    context.env.outgoing.on(
      "close",
      () => this.#open.delete(context) && this.#ended(context, performance.now() - start),
    );
    return next();
  };

  readOpen(found: Metrics): void {
    for (const context of this.#open) {
      if (isStream(context)) found.add("drover_http_open_streams", 1, routeOf(context));
      else found.add("drover_http_open_requests", 1);
    }
  }

  #ended(context: Context<Env>, ms: number): void {
    const { outgoing } = context.env;
    const [method, route] = [context.req.method, routeOf(context)];
    const status = outgoing.headersSent ? outgoing.statusCode : clientLeft;
    const { refusal } = notesOn(outgoing);
    const cause = refusal && (refusal.code ?? refusal.type);
    this.#counted.add("drover_http_requests_total", 1, method, route, `${status}`);
    if (!isStream(context)) this.#counted.add("drover_http_request_seconds", ms / 1000, method, route);
    if (cause) this.#counted.add("drover_refusals_total", 1, `${refusal.status}`, cause);
    const duration_ms = Math.round(ms * 10) / 10;
    this.#say?.(`${method} ${route} ${status} ${duration_ms} ms`, {
      ...aboutRequest(outgoing),
      http: { method, route, status, duration_ms, refusal: cause },
    });
  }
}

/** Middleware, and what answers for a route that there is not, match any method. */
function routeOf(context: Context<Env>): string {
  return matchedRoutes(context).find(({ method }) => method !== "ALL")?.path ?? "other";
}

function isStream({ env }: Context<Env>): boolean {
  return String(env.outgoing.getHeader("content-type")).startsWith("text/event-stream");
}
