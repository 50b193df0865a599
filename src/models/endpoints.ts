import type { JsonObject } from "../protocol/json.ts";
import type { ProfileName } from "./profiles.ts";
import type { Rule } from "./router.ts";

export const providerNames = [
  "anthropic",
  "openai",
  "gemini",
  "ollama",
  "azure",
  "bedrock",
  "openai-compatible",
] as const;
export type ProviderName = (typeof providerNames)[number];

/** A model as the configuration names it. docs/models.md explains each key. */
export interface ModelEntry {
  readonly provider: ProviderName;
  readonly id: string;
  readonly base_url?: string;
  readonly api_key_env?: string;
  readonly region?: string;
  readonly access_key_id_env?: string;
  readonly secret_access_key_env?: string;
  readonly session_token_env?: string;
  readonly profile?: ProfileName;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: JsonObject;
  readonly context_window?: number;
  readonly max_output_tokens?: number;
  readonly vision?: boolean;
  /** Dollars for a million tokens. */
  readonly price?: { input: number; output: number; cache_read?: number; cache_write?: number };
  readonly fallbacks?: readonly string[];
  readonly first_token_ms?: number;
  readonly next_token_ms?: number;
  readonly max_concurrency?: number;
  readonly requests_per_minute?: number;
  readonly breaker?: { failures?: number; cooldown_ms?: number };
}

export interface Catalogue {
  readonly models: Readonly<Record<string, ModelEntry>>;
  readonly routes: Readonly<Record<string, readonly Rule[]>>;
  readonly defaultModel?: string;
  readonly visionModel?: string;
  readonly env: NodeJS.ProcessEnv;
}

type Wire = "anthropic" | "responses" | "chat" | "gemini" | "bedrock";

/** One model at one address. */
export interface Endpoint {
  /** What the log calls it. Reasoning goes back only to the endpoint of the same name. */
  readonly name: string;
  readonly wire: Wire;
  readonly entry: ModelEntry;
  /** As the provider library wants it, with the API's version. Undefined for the vendor's own. */
  readonly baseUrl: string | undefined;
  readonly apiKey: string | undefined;
  readonly aws?: { region: string; accessKeyId?: string; secretAccessKey?: string; sessionToken?: string };
}

export type Resolution =
  | Readonly<{ type: "endpoint"; endpoint: Endpoint }>
  | Readonly<{ type: "local" }>
  /** `unknown` is the agent's mistake, and `unconfigured` is for the operator to mend. */
  | Readonly<{ type: "unknown" | "unconfigured"; reason: string; entry?: ModelEntry }>;

interface Provider {
  readonly wire: Wire;
  readonly keyVariable?: string;
  readonly urlVariable?: string;
  readonly evidentIds?: RegExp;
  readonly defaultId?: string;
  /** From the vendor's own spelling of a base URL to the provider library's. */
  readonly spell?: (url: string) => string;
}

const providers: Record<ProviderName, Provider> = {
  anthropic: {
    wire: "anthropic",
    keyVariable: "ANTHROPIC_API_KEY",
    urlVariable: "ANTHROPIC_BASE_URL",
    evidentIds: /^claude-/,
    defaultId: "claude-sonnet-4-6",
    spell: (url) => `${url.replace(/\/v1$/, "")}/v1`,
  },
  openai: {
    wire: "responses",
    keyVariable: "OPENAI_API_KEY",
    urlVariable: "OPENAI_BASE_URL",
    evidentIds: /^(gpt-|o\d|chatgpt-|codex-)/,
    defaultId: "gpt-5.6",
  },
  gemini: {
    wire: "gemini",
    keyVariable: "GEMINI_API_KEY",
    urlVariable: "GOOGLE_GEMINI_BASE_URL",
    evidentIds: /^gemini-/,
    defaultId: "gemini-flash-latest",
    spell: (url) => `${url.replace(/\/v1beta$/, "")}/v1beta`,
  },
  ollama: { wire: "chat", urlVariable: "OLLAMA_HOST", spell: ollamaUrl },
  azure: {
    wire: "responses",
    keyVariable: "AZURE_OPENAI_API_KEY",
    urlVariable: "AZURE_OPENAI_ENDPOINT",
    spell: (url) => `${url.replace(/\/openai(\/v1)?$/, "")}/openai/v1`,
  },
  bedrock: {
    wire: "bedrock",
    keyVariable: "AWS_BEARER_TOKEN_BEDROCK",
    urlVariable: "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
  },
  "openai-compatible": { wire: "chat" },
};

/** Ollama's own clients take an address with no scheme, and then also with no host or no port. */
function ollamaUrl(given: string): string {
  const [, host, port = "11434", path = ""] = /^([^/]*?)(?::(\d+))?(\/.*)?$/.exec(given) ?? [];
  const url = given.includes("://") ? given : `http://${host || "127.0.0.1"}:${port}${path}`;
  return `${url.replace(/\/v1$/, "")}/v1`;
}

function providersIn(env: NodeJS.ProcessEnv): ProviderName[] {
  return providerNames.filter((name) =>
    [providers[name].keyVariable, providers[name].urlVariable].some((key) => key && env[key]),
  );
}

/** Finds the endpoint for an agent's `model`: a name from the configuration, `provider/id`, or an evident id. */
export function resolveModel(name: string, catalogue: Catalogue): Resolution {
  const configured = Object.hasOwn(catalogue.models, name) ? catalogue.models[name] : undefined;
  if (configured) return endpointFor(name, configured, catalogue.env);
  if (name === "default") return resolveDefault(catalogue);
  if (name === "local") return { type: "local" };

  const named = providerNames.find((provider) => name.startsWith(`${provider}/`));
  const provider = named ?? providerNames.find((candidate) => providers[candidate].evidentIds?.test(name));
  const id = named ? name.slice(named.length + 1) : name;
  if (provider && id) return endpointFor(`${provider}/${id}`, { provider, id }, catalogue.env);
  const names = [...Object.keys(catalogue.models), ...Object.keys(catalogue.routes), "default", "local"].join(", ");
  const reason = `${JSON.stringify(name)} names no model. Use one of ${names}, or PROVIDER/ID with anthropic, openai, gemini, ollama, azure or bedrock.`;
  return { type: "unknown", reason };
}

/** What the model `default` stands for. Undefined if a provider is set up that has no obvious model. */
export function defaultName({ defaultModel, models, env }: Catalogue): string | undefined {
  const chosen = Object.hasOwn(models, "default") ? "default" : (defaultModel ?? Object.keys(models)[0]);
  const [provider] = providersIn(env);
  if (chosen || !provider) return chosen ?? "local";
  const { defaultId } = providers[provider];
  return defaultId && `${provider}/${defaultId}`;
}

function resolveDefault(catalogue: Catalogue): Resolution {
  const name = defaultName(catalogue);
  // A route has many endpoints. That of its last rule stands for it.
  const rule = name === undefined ? undefined : catalogue.routes[name]?.at(-1);
  const model = rule ? (rule.to ?? Object.keys(rule.among ?? {})[0]) : name;
  if (model && model !== "default") return resolveModel(model, catalogue);
  const [provider] = providersIn(catalogue.env);
  return { type: "unconfigured", reason: `Name the model as ${provider}/ID, or set default_model in drover.yaml.` };
}

function endpointFor(name: string, given: ModelEntry, env: NodeJS.ProcessEnv): Resolution {
  const entry: ModelEntry = given.provider === "ollama" ? { profile: "ollama", ...given } : given;
  const provider = providers[entry.provider];
  const keyVariable = entry.api_key_env ?? (entry.access_key_id_env ? undefined : provider.keyVariable);
  const apiKey = (keyVariable && env[keyVariable]?.trim()) || undefined;
  const fallbackUrl = entry.provider === "ollama" ? "127.0.0.1" : undefined;
  const written = entry.base_url ?? ((provider.urlVariable && env[provider.urlVariable]?.trim()) || fallbackUrl);
  const trimmed = written?.replace(/\/+$/, "");
  const baseUrl = trimmed && (provider.spell?.(trimmed) ?? trimmed);
  const aws = entry.provider === "bedrock" ? awsSettings(entry, env) : undefined;

  const unconfigured = (reason: string): Resolution => ({
    type: "unconfigured",
    reason: `The model ${name} ${reason}`,
    entry,
  });
  if (baseUrl && !/^https?:$/.test(URL.parse(baseUrl)?.protocol ?? "")) {
    return unconfigured(`cannot be reached: ${provider.urlVariable} is not an http or https address.`);
  }
  if (aws && !aws.region) return unconfigured("needs a region: set AWS_REGION, or region in drover.yaml.");
  // Whoever names a variable for the key does not mean those that S3 uses.
  if (aws && !apiKey && (entry.api_key_env || !aws.accessKeyId || !aws.secretAccessKey)) {
    const { id, secret } = awsVariables(entry);
    const ways = entry.api_key_env ?? `${keyVariable ? `${keyVariable}, or ` : ""}${id} and ${secret}`;
    return unconfigured(`needs a key: set ${ways}.`);
  }
  // A server of one's own may need no key.
  if (!aws && !apiKey && keyVariable && (!baseUrl || entry.api_key_env)) {
    return unconfigured(`needs a key: set ${keyVariable} where the server runs, or use the model "default".`);
  }
  if (!baseUrl && (provider.wire === "chat" || entry.provider === "azure")) {
    return unconfigured(`needs an address: set ${provider.urlVariable ?? "base_url in drover.yaml"}.`);
  }

  // Servers that imitate OpenAI mostly know only Chat Completions.
  const wire = entry.provider === "openai" && baseUrl ? "chat" : provider.wire;
  const model = `${entry.provider}/${entry.id}`;
  return {
    type: "endpoint",
    endpoint: { name: name === model ? name : `${name}:${model}`, wire, entry, baseUrl, apiKey, aws },
  };
}

const usualAws = { id: "AWS_ACCESS_KEY_ID", secret: "AWS_SECRET_ACCESS_KEY", token: "AWS_SESSION_TOKEN" };

/** A cluster's blob store reads the usual ones too, so an entry can name its own. The two sets are never mixed. */
function awsVariables({ access_key_id_env: id, secret_access_key_env: secret, session_token_env: token }: ModelEntry) {
  return id && secret ? { id, secret, token } : usualAws;
}

function awsSettings(entry: ModelEntry, env: NodeJS.ProcessEnv): NonNullable<Endpoint["aws"]> {
  const read = (variable?: string) => (variable && env[variable]?.trim()) || undefined;
  const { id, secret, token } = awsVariables(entry);
  return {
    region: entry.region ?? read("AWS_REGION") ?? read("AWS_DEFAULT_REGION") ?? "",
    accessKeyId: read(id),
    secretAccessKey: read(secret),
    sessionToken: read(token),
  };
}

/** Every provider key that this server could send, so that an echo of one can be scrubbed. */
export function providerSecrets({ models, env }: Pick<Catalogue, "models" | "env">): string[] {
  const variables = [
    ...Object.values(providers).map((provider) => provider.keyVariable),
    usualAws.secret,
    usualAws.token,
    ...Object.values(models).flatMap((entry) => [
      entry.api_key_env,
      entry.secret_access_key_env,
      entry.session_token_env,
    ]),
  ];
  return variables.flatMap((variable) => (variable && env[variable]?.trim()) || []);
}
