import type { Authenticate } from "../api/auth.ts";
import { readinessOf } from "../api/probes/readiness.ts";
import { RequestCounter } from "../api/probes/requests.ts";
import { probeRoutes } from "../api/probes/routes.ts";
import { scraperOf } from "../api/probes/scrape.ts";
import type { Services } from "../api/route.ts";
import { metricsTokenOf } from "../config/telemetry.ts";
import { Metrics } from "../telemetry/metrics/metrics.ts";
import { WorkCounter } from "../telemetry/metrics/work.ts";
import type { Setting } from "./setting.ts";

interface Parts {
  readonly services: Services;
  readonly authenticate: Authenticate;
}

/** `probes` are the routes that every node serves, whatever its role. */
export async function startTelemetry({ config, env, say, report }: Setting, { services, authenticate }: Parts) {
  const counted = new Metrics();
  const work = new WorkCounter(counted);
  services.store.signals
    .on("logged", (entries, by) => by && work.take(by.session, entries))
    .on("committed", (ms) => counted.add("drover_store_commit_seconds", ms / 1000))
    .on("admitted", (ms, priority) => counted.add("drover_queue_wait_seconds", ms / 1000, priority));

  const requests = new RequestCounter(counted, config.log_requests ? say : undefined);
  const readiness = readinessOf(services);
  const scraper = scraperOf({ services, counted, requests, readiness });
  const { scrape } = scraper;
  const probes = probeRoutes({ requests, readiness, scrape, authenticate, metricsToken: metricsTokenOf(env), report });
  return { probes, [Symbol.asyncDispose]: async () => scraper.stop() };
}
