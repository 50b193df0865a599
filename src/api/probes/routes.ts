import { Hono } from "hono";
import { digestOf } from "../../blobs/blobs.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Report } from "../../protocol/output.ts";
import { expositionType } from "../../telemetry/metrics/exposition.ts";
import type { Authenticate } from "../auth.ts";
import { toApiError } from "../refusal.ts";
import { aboutRequest, noteOn } from "../request-notes.ts";
import type { Readiness } from "./readiness.ts";
import type { Env, RequestCounter } from "./requests.ts";

interface Parts {
  readonly requests: RequestCounter;
  readonly readiness: () => Promise<Readiness>;
  readonly scrape: () => Promise<string>;
  readonly authenticate: Authenticate;
  readonly metricsToken: string | undefined;
  readonly report: Report;
}

const uncached = { "cache-control": "no-store" };

/** The routes that every node serves, whatever its role. Mounted first, it also counts the requests to all others. */
export function probeRoutes({ requests, readiness, scrape, authenticate, metricsToken, report }: Parts): Hono<Env> {
  // Compared by digest, so that the time taken says nothing about it.
  const scraper = metricsToken && digestOf(metricsToken);
  async function requireReader(headers: Headers): Promise<void> {
    const [, bearer] = /^Bearer +(.+)$/i.exec(headers.get("authorization") ?? "") ?? [];
    if (bearer && digestOf(bearer) === scraper) return;
    if (!(await authenticate(headers)).operator)
      throw new ApiError(403, "The metrics tell of all tenants. Send the operator's key, or DROVER_METRICS_TOKEN.");
  }

  return new Hono<Env>()
    .use(requests.middleware)
    .get("/healthz", (context) => context.json({ status: "ok" }))
    .get("/readyz", async (context) => {
      const status = await readiness();
      return context.json({ status }, status === "ready" ? 200 : 503, uncached);
    })
    .get("/metrics", async (context) => {
      try {
        await requireReader(context.req.raw.headers);
        return context.body(await scrape(), 200, { "content-type": expositionType, ...uncached });
      } catch (thrown) {
        // A node with no API has nothing else that would answer.
        const { outgoing } = context.env;
        if (!(thrown instanceof ApiError)) report(thrown, aboutRequest(outgoing));
        const refusal = toApiError(thrown);
        noteOn(outgoing, { refusal });
        const { type, message, status } = refusal;
        return context.json(
          { type: "error", error: { type, message }, request_id: outgoing.getHeader("request-id") },
          status,
        );
      }
    });
}
