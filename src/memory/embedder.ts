import type { EmbeddingModelV4 } from "@ai-sdk/provider";
import { digestOf } from "../blobs/blobs.ts";
import { type Endpoint, providerSecrets, resolveModel } from "../models/endpoints.ts";
import type { Fetch, Outbound } from "../net/fetch.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { clip, TextGate } from "../protocol/text.ts";
import type { Embedding } from "../store/memory/indexing.ts";

export const embeddingProviders = ["openai", "openai-compatible", "ollama", "gemini", "local"] as const;

export interface EmbeddingConfig {
  readonly provider: (typeof embeddingProviders)[number];
  readonly id: string;
  readonly base_url?: string;
  readonly api_key_env?: string;
  readonly query_prefix: string;
  readonly document_prefix: string;
}

type Purpose = "query" | "document";

export interface Embedder extends AsyncDisposable {
  /** How the `model` of each of its embeddings starts. The rest is their length, which only a reply tells. */
  readonly name: string;
  /** Rejects with an `OperatorError` that holds no key, at the latest when the signal aborts. */
  embed(purpose: Purpose, texts: readonly string[], signal: AbortSignal): Promise<Embedding[]>;
}

interface Model extends Partial<AsyncDisposable> {
  embed(texts: string[], signal: AbortSignal, purpose: Purpose): Promise<number[][]>;
}

interface Surroundings {
  readonly env: NodeJS.ProcessEnv;
  readonly outbound: Outbound;
  readonly say: (line: string) => void;
}

/** Throws if the configuration cannot work. Nothing is loaded, fetched or started before the first `embed`. */
export function createEmbedder(config: EmbeddingConfig, surroundings: Surroundings): Embedder {
  const { provider, id, document_prefix } = config;
  const endpoint = provider === "local" ? undefined : endpointOf({ ...config, provider }, surroundings.env);
  const gate = new TextGate(embeddingSecrets(config, surroundings.env));
  const name = `${digestOf(JSON.stringify([provider, id, endpoint?.baseUrl, document_prefix])).slice(0, 16)}/`;
  const load = async (): Promise<Model> =>
    endpoint
      ? remote(endpoint, surroundings.outbound.api.fetch)
      : (await import("../models/local/embedding-model.ts")).localEmbeddingModel(id, surroundings);
  let model: Promise<Model> | undefined;

  return {
    name,
    async embed(purpose, texts, signal) {
      try {
        model ??= load();
        const prefixed = texts.map((text) => config[`${purpose}_prefix`] + text);
        const vectors = await (await model).embed(prefixed, signal, purpose);
        if (vectors.length !== texts.length || !vectors.every(isUsable)) throw new Error("its vectors are not usable");
        return vectors.map((vector) => ({ model: name + vector.length, vector }));
      } catch (error) {
        const reason = signal.aborted ? "it did not answer in time" : clip(gate.clean(messageOf(error)), 300);
        throw new OperatorError(`The embedding model ${id} failed: ${reason.replace(/\s+/g, " ")}`);
      }
    },
    async [Symbol.asyncDispose]() {
      await (await model)?.[Symbol.asyncDispose]?.();
    },
  };
}

/** The keys that could be sent for this model, so that an echo of one can be scrubbed. */
export function embeddingSecrets(config: EmbeddingConfig | undefined, env: NodeJS.ProcessEnv): string[] {
  const own = config?.api_key_env && env[config.api_key_env]?.trim();
  return [...providerSecrets({ models: {}, env }), ...(own ? [own] : [])];
}

/** A vector of zeros has no direction, and the databases hold only 32-bit numbers. */
function isUsable(vector: number[]): boolean {
  return vector.some((value) => Math.fround(value)) && vector.every((value) => Number.isFinite(Math.fround(value)));
}

function endpointOf(
  entry: EmbeddingConfig & { provider: Exclude<EmbeddingConfig["provider"], "local"> },
  env: NodeJS.ProcessEnv,
): Endpoint {
  const name = "search.embedding";
  const resolution = resolveModel(name, { models: { [name]: entry }, routes: {}, env });
  if (resolution.type === "endpoint") return resolution.endpoint;
  // An agent can turn to the default model, but that one embeds nothing.
  throw new Error("reason" in resolution ? resolution.reason.replace(/, or use the model "default"/, "") : name);
}

async function remote(endpoint: Endpoint, fetch: Fetch): Promise<Model> {
  const model = await connect(endpoint, fetch);
  return {
    async embed(values, abortSignal, purpose) {
      const google = { taskType: purpose === "query" ? "RETRIEVAL_QUERY" : "RETRIEVAL_DOCUMENT" };
      return (await model.doEmbed({ values, abortSignal, providerOptions: { google } })).embeddings;
    },
  };
}

async function connect({ wire, entry: { id }, baseUrl, apiKey }: Endpoint, fetch: Fetch): Promise<EmbeddingModelV4> {
  if (wire === "gemini") {
    const baseURL = baseUrl ?? "https://generativelanguage.googleapis.com/v1beta";
    return (await import("@ai-sdk/google"))
      .createGoogle({ baseURL, apiKey: apiKey ?? "none", fetch })
      .embeddingModel(id);
  }
  const { createOpenAICompatible } = await import("@ai-sdk/openai-compatible");
  const baseURL = baseUrl ?? "https://api.openai.com/v1";
  return createOpenAICompatible({ name: "compatible", baseURL, apiKey, fetch }).embeddingModel(id);
}
