import type { Figures, Latency } from "../protocol/overview.ts";

/** Counts that can be added up in any order, and the figures that people are shown of them. */

const counts = [
  "sessions",
  "failed_turns",
  "model_requests",
  "model_errors",
  "unpriced_requests",
  "tool_calls",
  "tool_errors",
  "input_tokens",
  "output_tokens",
  "cache_read_input_tokens",
  "cache_creation_input_tokens",
  "microcents",
] as const;

const histograms = ["model_times", "tool_times"] as const;

/** How many durations fell in each band. Percentiles cannot be added, but these can. */
type Histogram = number[];

export type Tally = Partial<Record<(typeof counts)[number], number> & Record<(typeof histograms)[number], Histogram>>;

/** So a band's middle is within 4.5% of all that is in it. */
const bandsPerDoubling = 8;

export function histogramOf(ms: number): Histogram {
  return [...Array<number>(Math.round(Math.log2(Math.max(ms, 1)) * bandsPerDoubling)).fill(0), 1];
}

/** Changes `sum`, and returns it. An overview adds thousands, and a copy for each would be most of its work. */
export function addTo(sum: Tally, more: Tally): Tally {
  for (const name of counts) if (more[name]) sum[name] = (sum[name] ?? 0) + more[name];
  for (const name of histograms) {
    if (!more[name]) continue;
    const bands = (sum[name] ??= []);
    more[name].forEach((count, band) => (bands[band] = (bands[band] ?? 0) + count));
  }
  return sum;
}

export function sumOf(tallies: readonly Tally[]): Tally {
  return tallies.reduce(addTo, {});
}

function latencyOf(bands: Histogram = []): Latency | null {
  const total = bands.reduce((sum, count) => sum + count, 0);
  const percentile = (percent: number) => {
    let seen = 0;
    const band = bands.findIndex((count) => (seen += count) * 100 >= total * percent);
    return Number((2 ** (band / bandsPerDoubling)).toPrecision(3));
  };
  return total > 0 ? { p50: percentile(50), p95: percentile(95), p99: percentile(99) } : null;
}

export function figuresOf(tally: Tally): Figures {
  const count = (name: (typeof counts)[number]) => tally[name] ?? 0;
  return {
    sessions: count("sessions"),
    failed_turns: count("failed_turns"),
    model_requests: count("model_requests"),
    model_errors: count("model_errors"),
    model_latency: latencyOf(tally.model_times),
    tool_calls: count("tool_calls"),
    tool_errors: count("tool_errors"),
    tool_latency: latencyOf(tally.tool_times),
    tokens: {
      input_tokens: count("input_tokens"),
      output_tokens: count("output_tokens"),
      cache_read_input_tokens: count("cache_read_input_tokens"),
      cache_creation_input_tokens: count("cache_creation_input_tokens"),
    },
    cost: count("microcents") / 1e8,
    unpriced_requests: count("unpriced_requests"),
  };
}
