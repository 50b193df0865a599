import type { Figures } from "drover/client";
import { count, dollars, duration } from "../../parts/format.ts";

/** One number that can be read off a set of figures. */
export interface Measure {
  readonly title: string;
  /** Null where there was nothing to measure. */
  readonly of: (figures: Figures) => number | null;
  readonly format: (value: number) => string;
  readonly isFractional?: true;
}

const counting = (title: string, of: Measure["of"]): Measure => ({ title, of, format: count });
const timing = (title: string, of: Measure["of"]): Measure => ({ title, of, format: duration });

export const measures = {
  sessions: counting("Sessions started", (figures) => figures.sessions),
  requests: counting("Model requests", (figures) => figures.model_requests),
  calls: counting("Tool calls", (figures) => figures.tool_calls),
  errors: counting("Errors", (figures) => figures.model_errors + figures.tool_errors),
  tokens: counting("Tokens", ({ tokens }) => Object.values({ ...tokens }).reduce((sum, each) => sum + each)),
  cost: { title: "Cost", of: (figures) => figures.cost, format: dollars, isFractional: true },
  modelMedian: timing("Model p50", (figures) => figures.model_latency?.p50 ?? null),
  modelSlow: timing("Model p95", (figures) => figures.model_latency?.p95 ?? null),
  toolMedian: timing("Tool p50", (figures) => figures.tool_latency?.p50 ?? null),
  toolSlow: timing("Tool p95", (figures) => figures.tool_latency?.p95 ?? null),
} satisfies Record<string, Measure>;

export function shown({ of, format }: Measure, figures: Figures | undefined): string {
  if (of === measures.cost.of && figures?.unpriced_requests && !figures.cost) return dollars(null);
  const value = figures ? of(figures) : null;
  return value === null ? "–" : format(value);
}
