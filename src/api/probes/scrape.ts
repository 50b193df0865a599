import { droverVersion } from "../../host/version.ts";
import { priorities, type TurnFigures } from "../../protocol/cluster.ts";
import type { Hands } from "../../sandboxes/hands/hands.ts";
import { turnFigures } from "../../store/queue/figures.ts";
import { Metrics } from "../../telemetry/metrics/metrics.ts";
import { readProcess, watchEventLoop } from "../../telemetry/metrics/process.ts";
import { probe } from "../../telemetry/probe.ts";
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
  const queue = probe(() => turnFigures(services.store, Date.now()));
  const hands = probe(() => services.sandboxes.hands.figures());
  let watch: Disposable | undefined;
  async function scrape(): Promise<string> {
    watch ??= watchEventLoop(counted);
    const [status, ofQueue, ofHands] = await Promise.all([readiness(), queue(), hands()]);
    const found = new Metrics();
    found.add("drover_ready", Number(status === "ready"));
    found.add("drover_figures_up", Number(!!ofQueue), "queue");
    found.add("drover_figures_up", Number(!!ofHands), "hands");
    if (ofQueue) readQueue(found, ofQueue);
    if (ofHands) readHands(found, ofHands);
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

function readQueue(found: Metrics, { by_priority, waiting_max, oldest_wait_ms }: TurnFigures): void {
  for (const priority of priorities) found.add("drover_queue_waiting_turns", by_priority[priority].waiting, priority);
  found.add("drover_queue_waiting_turns_max", waiting_max);
  found.add("drover_queue_oldest_wait_seconds", oldest_wait_ms / 1000);
}

/** Every series is there even with no hand, since an alert cannot compare what is absent. */
function readHands(found: Metrics, hands: Awaited<ReturnType<Hands["figures"]>>): void {
  const inState = (...states: string[]) => hands.filter(({ state }) => states.includes(state));
  const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);
  for (const state of ["connected", "draining", "unreachable", "lost"])
    found.add("drover_hands", inState(state).length, state);
  found.add("drover_hand_capacity", sum(inState("connected").map(({ capacity }) => capacity)));
  for (const state of ["running", "paused", "stopped", "warm"] as const)
    found.add("drover_sandboxes", sum(inState("connected", "draining").map(({ load }) => load[state])), state);
}
