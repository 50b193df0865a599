import { droverVersion } from "../../host/version.ts";
import { Metrics } from "../../telemetry/metrics/metrics.ts";
import { readProcess, watchEventLoop } from "../../telemetry/metrics/process.ts";
import type { Services } from "../route.ts";
import type { Readiness } from "./readiness.ts";
import type { RequestCounter } from "./requests.ts";

interface Parts {
  readonly services: Services;
  /** What has been counted since the start. */
  readonly counted: Metrics;
  readonly requests: RequestCounter;
  readonly readiness: () => Promise<Readiness>;
}

/** A scrape reads the gauges anew. Those that it cannot read in a moment are left out, and the rest still come. */
export function scraperOf({ services, counted, requests, readiness }: Parts) {
  let watch: Disposable | undefined;
  async function scrape(): Promise<string> {
    watch ??= watchEventLoop(counted);
    const [status] = await Promise.all([readiness()]);
    const found = new Metrics();
    found.add("drover_ready", Number(status === "ready"));
    readNode(found, services);
    requests.readOpen(found);
    readProcess(found);
    return found.toString() + counted.toString();
  }
  return { scrape, stop: () => watch?.[Symbol.dispose]() };
}

function readNode(found: Metrics, { node, store }: Services): void {
  const { running, slots } = node.turns();
  found.add("drover_node_info", 1, node.id, droverVersion(), node.roles.join());
  found.add("drover_running_turns", running);
  found.add("drover_turn_slots", slots);
  for (const [pool, { max, open, busy, waiting }] of Object.entries(store.pools())) {
    found.add("drover_database_connections", busy, pool, "busy");
    found.add("drover_database_connections", open - busy, pool, "idle");
    found.add("drover_database_connections_max", max, pool);
    found.add("drover_database_waiting_queries", waiting, pool);
  }
}
