import type { Tokens } from "./session.ts";

const minute = 60_000;
const hour = 60 * minute;

/** Each range is so many steps, of which the last is under way. Steps begin at multiples of their length, in UTC. */
export const ranges = {
  hour: { stepMs: 2 * minute, steps: 30 },
  day: { stepMs: hour, steps: 24 },
  week: { stepMs: 6 * hour, steps: 28 },
  month: { stepMs: 24 * hour, steps: 30 },
} as const;

export type Range = keyof typeof ranges;

export const rangeNames = Object.keys(ranges) as Range[];

/** In milliseconds, and within 5% of the exact percentile. */
export interface Latency {
  p50: number;
  p95: number;
  p99: number;
}

export interface Figures {
  /** Started, or forked. */
  sessions: number;
  failed_turns: number;
  model_requests: number;
  model_errors: number;
  /** Null with nothing to measure. */
  model_latency: Latency | null;
  tool_calls: number;
  tool_errors: number;
  tool_latency: Latency | null;
  tokens: Tokens;
  /** In dollars. It leaves out the `unpriced_requests`. */
  cost: number;
  unpriced_requests: number;
}

export interface Series {
  totals: Figures;
  /** One for each of the overview's `times`. */
  steps: Figures[];
}

/** The share of an agent or a model. With a null id, it is that of all that are not listed. */
export interface Share extends Series {
  id: string | null;
  name: string;
}

export interface Overview extends Series {
  type: "overview";
  range: Range;
  step_seconds: number;
  /** When each step began. */
  times: string[];
  /** Those that used the most tokens first. */
  agents: Share[];
  models: Share[];
}
