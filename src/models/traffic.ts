import PQueue from "p-queue";
import { limits } from "../protocol/limits.ts";
import type { ModelError } from "../protocol/model-request.ts";
import type { ModelEntry } from "./endpoints.ts";
import { ModelFailure } from "./errors.ts";

/** These say something about the endpoint. The others are about one request. */
const outages = new Set<ModelError["kind"]>(["rate_limited", "overloaded", "unavailable", "billing", "misconfigured"]);

/** One endpoint's concurrency limit, rate limit, circuit breaker and latency, in this process. */
export class Traffic {
  latencyMs: number | undefined;
  readonly #entry: Partial<ModelEntry>;
  readonly #queue: PQueue | undefined;
  /** When its latest requests began, as many as its rate allows in a minute. */
  #starts: number[] = [];
  #failures = 0;
  #openUntil = 0;

  constructor(entry: Partial<ModelEntry>) {
    this.#entry = entry;
    const { max_concurrency: concurrency = Infinity, requests_per_minute: perMinute } = entry;
    const rate = perMinute ? { intervalCap: perMinute, interval: 60_000, strict: true } : {};
    this.#queue = concurrency < Infinity || perMinute ? new PQueue({ concurrency, ...rate }) : undefined;
  }

  /** An unhealthy endpoint is tried last, and not never: with no other left, a try is better than none. */
  isHealthy(now: number): boolean {
    const { max_concurrency = Infinity, requests_per_minute = Infinity } = this.#entry;
    const isOverRate = now < (this.#starts.at(-requests_per_minute) ?? -Infinity) + 60_000;
    return !this.isOpen(now) && (this.#queue?.pending ?? 0) < max_concurrency && !isOverRate;
  }

  /** Whether its breaker, or its own `Retry-After`, asks requests to stay away. */
  isOpen(now: number): boolean {
    return now < this.#openUntil;
  }

  /** Runs a request when its turn comes. */
  async admit<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    // After a cool-down one request goes through as a probe, and the others stay away until it has succeeded.
    if (this.#isTripped()) this.#open(Date.now());
    if (!this.#queue) return work();
    const patience = new AbortController();
    const failure = new ModelFailure(
      "rate_limited",
      `The request waited ${limits.endpointQueueMs} ms under the endpoint's own limits.`,
    );
    const timer = setTimeout(() => patience.abort(failure), limits.endpointQueueMs);
    const begin = () => {
      clearTimeout(timer);
      this.#starts = [...this.#starts, Date.now()].slice(-(this.#entry.requests_per_minute ?? 1));
      return work();
    };
    return this.#queue
      .add(begin, { signal: AbortSignal.any([signal, patience.signal]) })
      .finally(() => clearTimeout(timer));
  }

  succeeded(latencyMs: number): void {
    this.#failures = 0;
    this.#openUntil = 0;
    this.latencyMs = 0.8 * (this.latencyMs ?? latencyMs) + 0.2 * latencyMs;
  }

  failed({ kind, retry_after_ms = 0 }: ModelError, now: number): void {
    if (!outages.has(kind)) return;
    this.#failures++;
    this.#openUntil = Math.max(this.#openUntil, now + retry_after_ms);
    if (this.#isTripped()) this.#open(now);
  }

  #isTripped(): boolean {
    return this.#failures >= (this.#entry.breaker?.failures ?? limits.breakerFailures);
  }

  #open(now: number): void {
    this.#openUntil = Math.max(this.#openUntil, now + (this.#entry.breaker?.cooldown_ms ?? limits.breakerCooldownMs));
  }
}
