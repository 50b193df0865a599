import type { Charge } from "../protocol/model-request.ts";
import { noTokens, type SessionUsage, type Spent, type Tokens } from "../protocol/session.ts";
import type { Settings } from "../protocol/settings.ts";
import type { Hold } from "../protocol/stop.ts";

export const nothingSpent: Spent = { tokens: noTokens, microcents: 0, steps: 0, tool_calls: 0, active_ms: 0 };

export function promptTokens(tokens: Tokens): number {
  return tokens.input_tokens + tokens.cache_read_input_tokens + tokens.cache_creation_input_tokens;
}

export function charged(spent: Spent, { tokens, cost }: Charge): Spent {
  const sum = (kind: keyof Tokens) => spent.tokens[kind] + tokens[kind];
  return {
    ...spent,
    microcents: spent.microcents === null || cost === null ? null : spent.microcents + Math.round(cost * 1e8),
    tokens: {
      input_tokens: sum("input_tokens"),
      output_tokens: sum("output_tokens"),
      cache_read_input_tokens: sum("cache_read_input_tokens"),
      cache_creation_input_tokens: sum("cache_creation_input_tokens"),
    },
  };
}

/** A cost that cannot be known counts as over any budget. */
export function coversSpending({ max_list_cost }: NonNullable<Settings["budget"]>, { microcents }: Spent): boolean {
  return microcents !== null && microcents < Number(max_list_cost.amount) * 1e6;
}

/** The limit that forbids the next request or call, if any. Zero allows none. */
export function limitReached(spent: Spent, { budget, limits }: Settings, next: "request" | "call"): Hold | undefined {
  const reached = (used: number, allowed = Infinity) => used >= allowed;
  const checks: [Extract<Hold, { reason: "budget_reached" }>["limit"], boolean][] =
    next === "call"
      ? [["tool_calls", reached(spent.tool_calls, limits.tool_calls)]]
      : [
          ["cost", budget !== null && !coversSpending(budget, spent)],
          ["tokens", reached(promptTokens(spent.tokens) + spent.tokens.output_tokens, limits.tokens)],
          ["steps", reached(spent.steps, limits.steps)],
          // A client's calls cannot be held back, but the request after them can.
          ["tool_calls", reached(spent.tool_calls - 1, limits.tool_calls)],
        ];
  checks.push(["active_seconds", reached(spent.active_ms / 1000, limits.active_seconds)]);
  const limit = checks.find(([, isReached]) => isReached)?.[0];
  return limit && { reason: "budget_reached", limit };
}

export function usageOf({ tokens, microcents, active_ms }: Spent): SessionUsage {
  return {
    active_seconds: active_ms / 1000,
    input_tokens: tokens.input_tokens,
    output_tokens: tokens.output_tokens,
    cache_read_input_tokens: tokens.cache_read_input_tokens,
    cache_creation: { ephemeral_5m_input_tokens: tokens.cache_creation_input_tokens, ephemeral_1h_input_tokens: 0 },
    ...(microcents !== null && { list_cost: { amount: `${Math.round(microcents / 1e6)}`, currency: "USD" } }),
  };
}
