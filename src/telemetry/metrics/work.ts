import type { Entry, FactOf } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { keepsTurn } from "../../session/turn.ts";
import { partsOfEndpoint } from "../endpoint.ts";
import type { Metrics } from "./metrics.ts";

/** The requests and calls that one brain has begun, by id. */
interface Begun {
  readonly requests: Map<string, { readonly at: number; readonly endpoint: string }>;
  readonly calls: Map<string, number>;
}

/**
 * Counts what this process's brains commit. Every server does, so it makes no spans and never reads the store: what
 * another brain began, such as a request that was lost in a crash, is not timed.
 */
export class WorkCounter {
  readonly #metrics: Metrics;
  /** The key is a brain's own object, so a session that waits holds nothing here. */
  readonly #begun = new WeakMap<SessionRef, Begun>();
  /** By endpoint. */
  readonly #labels = new Map<string, readonly [provider: string, model: string]>();

  constructor(metrics: Metrics) {
    this.#metrics = metrics;
  }

  take(session: SessionRef, entries: readonly Entry[]): void {
    let begun = this.#begun.get(session);
    if (!begun) this.#begun.set(session, (begun = { requests: new Map(), calls: new Map() }));
    for (const entry of entries) this.#count(begun, entry);
  }

  #count({ requests, calls }: Begun, { id, at, fact }: Entry): void {
    switch (fact.type) {
      case "model.requested":
        return void requests.set(id, { at, endpoint: fact.endpoint });
      case "model.replied":
      case "model.summarised":
      case "model.failed": {
        const request = requests.get(fact.request_id);
        requests.delete(fact.request_id);
        return request && this.#countRequest(request.endpoint, (at - request.at) / 1000, fact);
      }
      case "tool.started":
        return void calls.set(fact.call_id, at);
      case "tool.finished": {
        const since = calls.get(fact.call_id);
        calls.delete(fact.call_id);
        if (since === undefined) return;
        const outcome = fact.result.is_error ? "error" : "ok";
        return this.#metrics.add("drover_tool_call_seconds", (at - since) / 1000, fact.runner, outcome);
      }
      case "thread.stopped":
        return keepsTurn(fact.stop) ? undefined : this.#metrics.add("drover_turns_total", 1, fact.stop.reason);
      default:
    }
  }

  #countRequest(endpoint: string, seconds: number, fact: FactOf<`model.${"replied" | "summarised" | "failed"}`>): void {
    const { tokens, cost } = fact;
    const outcome = fact.type === "model.failed" ? fact.error.kind : "ok";
    const labels = this.#labels.get(endpoint) ?? this.#labelsOf(endpoint, outcome === "ok");
    const metrics = this.#metrics;
    metrics.add("drover_model_request_seconds", seconds, ...labels, outcome);
    metrics.add("drover_model_tokens_total", tokens.input_tokens, ...labels, "input");
    metrics.add("drover_model_tokens_total", tokens.output_tokens, ...labels, "output");
    metrics.add("drover_model_tokens_total", tokens.cache_read_input_tokens, ...labels, "cache_read");
    metrics.add("drover_model_tokens_total", tokens.cache_creation_input_tokens, ...labels, "cache_write");
    if (cost !== null) metrics.add("drover_model_cost_dollars_total", cost, ...labels);
  }

  /** A tenant can name any model, so only one that has answered gets a label of its own, and only the first few do. */
  #labelsOf(endpoint: string, hasAnswered: boolean): readonly [provider: string, model: string] {
    const { provider, model } = partsOfEndpoint(endpoint);
    if (!hasAnswered || this.#labels.size >= limits.metricModelsMax) return [provider, "other"];
    const labels = [provider, clip(model, limits.metricLabelCharsMax)] as const;
    this.#labels.set(endpoint, labels);
    return labels;
  }
}
