import type { ModelConfig } from "../protocol/agent.ts";
import type { Tokens } from "../protocol/session.ts";
import { promptTokens } from "../session/budget.ts";
import type { ModelEntry, ProviderName } from "./endpoints.ts";

export interface ModelFacts {
  readonly windowTokens: number | undefined;
  /** In dollars. Undefined if the model has no known price. */
  readonly cost: ((tokens: Tokens) => number) | undefined;
}

const catalogueIds: Partial<Record<ProviderName, string>> = {
  anthropic: "anthropic",
  openai: "openai",
  gemini: "google",
  bedrock: "aws",
  azure: "azure",
};

/** What the configuration says of a model, and for the rest what the genai-prices catalogue does. */
export async function factsOf(entry: ModelEntry): Promise<ModelFacts> {
  const { price = entry.provider === "ollama" ? { input: 0, output: 0 } : undefined, context_window: windowTokens } =
    entry;
  const listed = price && windowTokens ? undefined : await listedFacts(entry);
  const cost = price ? (tokens: Tokens) => priceOf(tokens, price) : listed?.cost;
  return { windowTokens: windowTokens ?? listed?.windowTokens, cost };
}

/** By how much Anthropic multiplies the price of every kind of token. The catalogue knows only the standard rates. */
export function premiumOf({ speed, inference_geo }: Omit<ModelConfig, "id">): number {
  return (speed === "fast" ? 2 : 1) * (inference_geo === "us" ? 1.1 : 1);
}

function priceOf(
  tokens: Tokens,
  { input, output, cache_read = input, cache_write = input }: NonNullable<ModelEntry["price"]>,
): number {
  const cached = tokens.cache_read_input_tokens * cache_read + tokens.cache_creation_input_tokens * cache_write;
  return (tokens.input_tokens * input + tokens.output_tokens * output + cached) / 1e6;
}

async function listedFacts({ provider, id, base_url }: ModelEntry): Promise<ModelFacts | undefined> {
  const { calcPrice, findProvider } = await import("@pydantic/genai-prices");
  // A compatible server is known by its address. One of the operator's own has no list price, whatever model it runs.
  const providerId = catalogueIds[provider] ?? (base_url && findProvider({ providerApiUrl: base_url })?.id);
  const listed = providerId ? calcPrice({ input_tokens: 0 }, id, { providerId }) : null;
  if (!listed) return undefined;
  const cost = (tokens: Tokens) => {
    const cached = {
      cache_read_tokens: tokens.cache_read_input_tokens,
      cache_write_tokens: tokens.cache_creation_input_tokens,
    };
    const usage = { input_tokens: promptTokens(tokens), output_tokens: tokens.output_tokens, ...cached };
    return (
      calcPrice(usage, listed.model.id, {
        provider: { ...listed.provider, models: [{ ...listed.model, match: { equals: listed.model.id } }] },
      })?.total_price ?? 0
    );
  };
  return { windowTokens: listed.model.context_window, cost };
}
