import { type Definition, Family } from "./exposition.ts";

const counter = <const Labels extends string[]>(help: string, ...labels: Labels) =>
  ({ type: "counter", help, labels }) as const;
const gauge = <const Labels extends string[]>(help: string, ...labels: Labels) =>
  ({ type: "gauge", help, labels }) as const;
const histogram = <const Labels extends string[]>(buckets: readonly number[], help: string, ...labels: Labels) =>
  ({ type: "histogram", help, labels, buckets }) as const;

/** In seconds. */
const quick = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];
const slow = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900];

/** Every metric. docs/telemetry.md has the same table, and a test holds the two together. */
export const definitions = {
  drover_node_info: gauge("Always 1", "node", "version", "roles"),
  drover_ready: gauge("1 if /readyz answers 200"),
  drover_figures_up: gauge("0 if the figures of this source could not be read, and are left out", "source"),

  drover_queue_waiting_turns: gauge("Turns that wait for a slot, on any node", "priority"),
  drover_queue_waiting_turns_max: gauge("How many may wait"),
  drover_queue_oldest_wait_seconds: gauge("How long the oldest of them has waited"),
  drover_queue_wait_seconds: histogram(slow, "The wait of each turn that this node took", "priority"),
  drover_running_turns: gauge("Slots of this node that are in use"),
  drover_turn_slots: gauge("How many turns this node runs at once"),
  drover_turns_total: counter("Turns that ended, those of every thread", "stop_reason"),

  drover_model_request_seconds: histogram(slow, "Requests to models", "provider", "model", "outcome"),
  drover_model_tokens_total: counter("Tokens that they used", "provider", "model", "type"),
  drover_model_cost_dollars_total: counter("What they cost, where the price is known", "provider", "model"),
  drover_tool_call_seconds: histogram(slow, "Tool calls, from the start of their last attempt", "runner", "outcome"),
  drover_store_commit_seconds: histogram(quick, "Transactions, with their wait for a connection"),

  drover_database_connections: gauge("Open connections to PostgreSQL", "pool", "state"),
  drover_database_connections_max: gauge("How many there may be", "pool"),
  drover_database_waiting_queries: gauge("Queries that wait for one", "pool"),
  drover_hands: gauge("Hands, as this node sees them", "state"),
  drover_hand_capacity: gauge("How many sandboxes those that are connected can hold"),
  drover_sandboxes: gauge("Sandboxes on those, and on those that are draining", "state"),

  drover_http_requests_total: counter("Requests that have ended", "method", "route", "status"),
  drover_http_request_seconds: histogram(quick, "How long they took, but for streams", "method", "route"),
  drover_http_open_requests: gauge("Requests under way, but for streams"),
  drover_http_open_streams: gauge("Event streams that are open", "route"),
  drover_refusals_total: counter("Requests that were refused, or failed", "status", "cause"),

  drover_event_loop_delay_seconds: histogram(quick, "How late a timer ran, from the first scrape on"),
  drover_event_loop_busy_seconds_total: counter("Time in which the event loop was not idle"),
  drover_heap_used_bytes: gauge("JavaScript's heap"),
  process_resident_memory_bytes: gauge("The process's memory"),
  process_cpu_seconds_total: counter("Its CPU time"),
  process_start_time_seconds: gauge("When it began, in seconds since 1970"),
} satisfies Record<string, Definition>;

type Name = keyof typeof definitions;
type ValuesOf<Labels extends readonly string[]> = { readonly [Index in keyof Labels]: string };

/** Some of those metrics: what a node has counted since it began, or what one scrape has found. */
export class Metrics {
  readonly #families = new Map<Name, Family>();

  add<N extends Name>(name: N, value: number, ...labels: ValuesOf<(typeof definitions)[N]["labels"]>): void {
    let family = this.#families.get(name);
    if (!family) this.#families.set(name, (family = new Family(name, definitions[name])));
    family.add(value, labels);
  }

  toString(): string {
    return [...this.#families.values()].join("");
  }
}
