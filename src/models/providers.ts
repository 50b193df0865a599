import type { JSONObject, LanguageModelV4, LanguageModelV4CallOptions } from "@ai-sdk/provider";
import type { Fetch } from "../net/fetch.ts";
import type { ModelConfig } from "../protocol/agent.ts";
import type { JsonObject } from "../protocol/json.ts";
import type { Endpoint } from "./endpoints.ts";
import { profiles } from "./profiles.ts";

/** Each library loads when first used, and is told everything, so that it reads no variable behind our back. */
export async function connect({ wire, entry, baseUrl, apiKey, aws }: Endpoint, plain: Fetch): Promise<LanguageModelV4> {
  const { id, profile } = entry;
  const fetch = entry.body && wire !== "bedrock" ? adding(entry.body, plain) : plain;
  const at = (vendorUrl: string) => ({ baseURL: baseUrl ?? vendorUrl, apiKey: apiKey ?? "none", fetch });
  switch (wire) {
    case "anthropic":
      return (await import("@ai-sdk/anthropic")).createAnthropic(at("https://api.anthropic.com/v1"))(id);
    case "responses": {
      // Azure's v1 API is OpenAI's, with the key in a header of its own.
      const headers = entry.provider === "azure" && apiKey ? { "api-key": apiKey } : undefined;
      return (await import("@ai-sdk/openai"))
        .createOpenAI({ ...at("https://api.openai.com/v1"), headers })
        .responses(id);
    }
    case "gemini":
      return (await import("@ai-sdk/google")).createGoogle(at("https://generativelanguage.googleapis.com/v1beta"))(id);
    case "bedrock":
      return (await import("@ai-sdk/amazon-bedrock")).createAmazonBedrock({ ...aws, apiKey, baseURL: baseUrl, fetch })(
        id,
      );
    case "chat": {
      // OpenAI's own library fails on streamed calls that have no index, which other servers send.
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      const transformRequestBody = profile && profiles[profile].rewrite;
      return createOpenAICompatible({
        ...at(""),
        apiKey,
        name: "compatible",
        includeUsage: true,
        transformRequestBody,
      }).chatModel(id);
    }
  }
}

/** The operator's fields replace the library's own of the same name. */
function adding(fields: JsonObject, fetch: Fetch): Fetch {
  return (url, init) =>
    fetch(url, { ...init, body: JSON.stringify({ ...JSON.parse(init?.body as string), ...fields }) });
}

type Settings = Omit<ModelConfig, "id">;

export function callSettings(
  endpoint: Endpoint,
  settings: Settings,
  cacheKey: string | null,
): Omit<LanguageModelV4CallOptions, "prompt"> {
  return {
    maxOutputTokens: endpoint.entry.max_output_tokens,
    reasoning: settings.effort?.type,
    providerOptions: providerOptions(endpoint, settings, cacheKey),
  };
}

function providerOptions(
  { wire, entry }: Endpoint,
  { speed, inference_geo }: Settings,
  cacheKey: string | null,
): LanguageModelV4CallOptions["providerOptions"] {
  // The log is the only truth, so OpenAI keeps nothing and hands back its reasoning encrypted.
  if (wire === "responses") return { openai: { store: false, promptCacheKey: cacheKey ?? undefined } };
  // Bedrock signs its body, and has a field for what it does not know.
  if (wire === "bedrock" && entry.body)
    return { amazonBedrock: { additionalModelRequestFields: entry.body as JSONObject } };
  if (wire !== "anthropic" || (speed !== "fast" && !inference_geo)) return undefined;
  return { anthropic: { speed: speed === "fast" ? speed : undefined, inferenceGeo: inference_geo } };
}
