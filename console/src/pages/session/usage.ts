import type { SessionSummary } from "drover/client";

export const dollarsIn = (cents: { amount: string } | undefined) => (cents ? Number(cents.amount) / 100 : null);

/** Here the input includes what was read from or written to the cache. */
export function tokensOf({ usage }: Pick<SessionSummary, "usage">) {
  const { ephemeral_5m_input_tokens: brief, ephemeral_1h_input_tokens: long } = usage.cache_creation;
  const cached = usage.cache_read_input_tokens;
  return { input: usage.input_tokens + cached + brief + long, cached, output: usage.output_tokens };
}
