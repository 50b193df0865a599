import type { JSONObject, LanguageModelV4, LanguageModelV4CallOptions } from "@ai-sdk/provider";
import type { Fetch } from "../net/fetch.ts";
import type { ModelConfig } from "../protocol/agent.ts";
import type { JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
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
    case "bedrock": {
      // Left to itself, it would send prompts to `AWS_ENDPOINT_URL`, which on a cluster is the S3 server.
      const place = at(`https://bedrock-runtime.${aws?.region}.amazonaws.com`);
      const { createAmazonBedrock } = await import("@ai-sdk/amazon-bedrock");
      return createAmazonBedrock({ ...aws, ...place, apiKey: apiKey ?? "" })(id);
    }
    case "chat": {
      // OpenAI's own library fails on streamed calls that have no index, which other servers send.
      const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
      const transformRequestBody = profile ? profiles[profile].rewrite : isOpenAis(id) ? withNewerLimit : undefined;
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

/** OpenAI's reasoning models refuse `max_tokens`, which is all that many other servers know. */
function withNewerLimit({ max_tokens, ...body }: JsonObject): JsonObject {
  return { ...body, max_completion_tokens: max_tokens };
}

const isOpenAis = (id: string) => /^(gpt-\d|o\d)/.test(id);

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
    maxOutputTokens: endpoint.entry.max_output_tokens ?? usualOutputTokens(endpoint, settings),
    reasoning: settings.effort?.type,
    providerOptions: providerOptions(endpoint, settings, cacheKey),
  };
}

/** Unless it is told more, Bedrock cuts Claude off at 4,096 tokens, which is too few to write a file. */
function usualOutputTokens({ wire, entry: { id } }: Endpoint, { effort }: Settings): number | undefined {
  if (wire !== "bedrock" || !/claude-[a-z]+-\d/.test(id)) return undefined;
  // Those with a date in their id think within a budget. The library adds that, and the sum could be too much for them.
  return effort && /-20\d{6}/.test(id) ? undefined : limits.bedrockOutputTokens;
}

function providerOptions(
  { wire, entry }: Endpoint,
  { effort, speed, inference_geo }: Settings,
  cacheKey: string | null,
): LanguageModelV4CallOptions["providerOptions"] {
  if (wire === "responses") {
    // A deployment can have any name, and for a name that it does not know the library would drop the effort.
    const forceReasoning = (entry.provider === "azure" && !!effort && !isOpenAis(entry.id)) || undefined;
    // The log is the only truth, so OpenAI keeps nothing and hands back its reasoning encrypted.
    return { openai: { store: false, promptCacheKey: cacheKey ?? undefined, forceReasoning } };
  }
  // Bedrock signs its body, and has a field for what it does not know.
  if (wire === "bedrock" && entry.body)
    return { amazonBedrock: { additionalModelRequestFields: entry.body as JSONObject } };
  if (wire !== "anthropic" || (speed !== "fast" && !inference_geo)) return undefined;
  return { anthropic: { speed: speed === "fast" ? speed : undefined, inferenceGeo: inference_geo } };
}
