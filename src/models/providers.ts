import type { LanguageModelV4, LanguageModelV4CallOptions } from "@ai-sdk/provider";
import type { Fetch } from "../net/fetch.ts";
import type { ModelConfig } from "../protocol/agent.ts";
import type { Endpoint } from "./endpoints.ts";

/** Each library loads when first used, and is told everything, so that it reads no variable behind our back. */
export async function connect({ wire, id, baseUrl, apiKey }: Endpoint, fetch: Fetch): Promise<LanguageModelV4> {
  const at = (vendorUrl: string) => ({ baseURL: baseUrl ?? vendorUrl, apiKey: apiKey ?? "none", fetch });
  switch (wire) {
    case "anthropic":
      return (await import("@ai-sdk/anthropic")).createAnthropic(at("https://api.anthropic.com/v1"))(id);
    case "responses":
      return (await import("@ai-sdk/openai")).createOpenAI(at("https://api.openai.com/v1")).responses(id);
    case "gemini":
      return (await import("@ai-sdk/google")).createGoogle(at("https://generativelanguage.googleapis.com/v1beta"))(id);
    case "chat": {
      // OpenAI's own library fails on streamed calls that have no index, which other servers send.
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      return createOpenAICompatible({ ...at(""), apiKey, name: "compatible", includeUsage: true }).chatModel(id);
    }
  }
}

export function callSettings(endpoint: Endpoint, model: ModelConfig): Omit<LanguageModelV4CallOptions, "prompt"> {
  return {
    maxOutputTokens: endpoint.maxOutputTokens,
    reasoning: model.effort?.type,
    providerOptions: providerOptions(endpoint, model),
  };
}

function providerOptions(
  { wire }: Endpoint,
  { speed, inference_geo }: ModelConfig,
): LanguageModelV4CallOptions["providerOptions"] {
  // The log is the only truth, so OpenAI keeps nothing and hands back its reasoning encrypted.
  if (wire === "responses") return { openai: { store: false } };
  if (speed !== "fast" && !inference_geo) return undefined;
  return { anthropic: { speed: speed === "fast" ? speed : undefined, inferenceGeo: inference_geo } };
}
