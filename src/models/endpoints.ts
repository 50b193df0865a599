export const providerNames = ["anthropic", "openai", "gemini", "ollama", "openai-compatible"] as const;
export type ProviderName = (typeof providerNames)[number];

/** A model as the configuration names it. */
export interface ModelEntry {
  readonly provider: ProviderName;
  readonly id: string;
  readonly base_url?: string;
  readonly api_key_env?: string;
  readonly max_output_tokens?: number;
}

export interface Catalogue {
  readonly models: Readonly<Record<string, ModelEntry>>;
  readonly defaultModel: string | undefined;
  readonly env: NodeJS.ProcessEnv;
}

export type Wire = "anthropic" | "responses" | "chat" | "gemini";

/** One model at one address. */
export interface Endpoint {
  /** What the log calls it. Reasoning goes back only to the endpoint of the same name. */
  readonly name: string;
  readonly wire: Wire;
  readonly id: string;
  /** As the provider library wants it, with the API's version. Undefined for the vendor's own. */
  readonly baseUrl: string | undefined;
  readonly apiKey: string | undefined;
  readonly maxOutputTokens?: number;
}

export type Resolution =
  | Readonly<{ type: "endpoint"; endpoint: Endpoint }>
  | Readonly<{ type: "local" }>
  /** `unknown` is the agent's mistake, and `unconfigured` is for the operator to mend. */
  | Readonly<{ type: "unknown" | "unconfigured"; reason: string }>;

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
    defaultId: "claude-sonnet-5-6",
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
  "openai-compatible": { wire: "chat" },
};

/** Ollama's own clients accept a bare host, with or without a port. */
function ollamaUrl(host: string): string {
  const url = host.includes("://") ? host : `http://${/:\d+$/.test(host) ? host : `${host}:11434`}`;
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
  const names = [...Object.keys(catalogue.models), "default", "local"].join(", ");
  const reason = `${JSON.stringify(name)} names no model. Use one of ${names}, or PROVIDER/ID with anthropic, openai, gemini or ollama.`;
  return { type: "unknown", reason };
}

function resolveDefault(catalogue: Catalogue): Resolution {
  const chosen = catalogue.defaultModel ?? Object.keys(catalogue.models)[0];
  if (chosen && chosen !== "default") return resolveModel(chosen, catalogue);
  const [provider] = providersIn(catalogue.env);
  if (!provider) return { type: "local" };
  const { defaultId } = providers[provider];
  if (defaultId) return resolveModel(`${provider}/${defaultId}`, catalogue);
  return { type: "unconfigured", reason: `Name the model as ${provider}/ID, or set default_model in drover.yaml.` };
}

function endpointFor(name: string, entry: ModelEntry, env: NodeJS.ProcessEnv): Resolution {
  const provider = providers[entry.provider];
  const keyVariable = entry.api_key_env ?? provider.keyVariable;
  const apiKey = (keyVariable && env[keyVariable]?.trim()) || undefined;
  const fallbackUrl = entry.provider === "ollama" ? "127.0.0.1" : undefined;
  const given = entry.base_url ?? ((provider.urlVariable && env[provider.urlVariable]?.trim()) || fallbackUrl);
  const trimmed = given?.replace(/\/+$/, "");
  const baseUrl = trimmed && (provider.spell?.(trimmed) ?? trimmed);

  const unconfigured = (reason: string): Resolution => ({
    type: "unconfigured",
    reason: `The model ${name} ${reason}`,
  });
  if (baseUrl && !/^https?:$/.test(URL.parse(baseUrl)?.protocol ?? "")) {
    return unconfigured(`cannot be reached: ${provider.urlVariable} is not an http or https address.`);
  }
  // A server of one's own may need no key.
  if (!apiKey && keyVariable && (!baseUrl || entry.api_key_env)) {
    return unconfigured(`needs a key: set ${keyVariable} where the server runs, or use the model "default".`);
  }
  if (!baseUrl && provider.wire === "chat") return unconfigured("needs a base_url: give it an entry in drover.yaml.");

  // Servers that imitate OpenAI mostly know only Chat Completions.
  const wire = provider.wire === "responses" && baseUrl ? "chat" : provider.wire;
  const { id, max_output_tokens: maxOutputTokens } = entry;
  const fullName = name === `${entry.provider}/${id}` ? name : `${name}:${entry.provider}/${id}`;
  return { type: "endpoint", endpoint: { name: fullName, wire, id, baseUrl, apiKey, maxOutputTokens } };
}

/** Every provider key that this server could send, so that an echo of one can be scrubbed. */
export function providerSecrets({ models, env }: Catalogue): string[] {
  const variables = [
    ...Object.values(providers).map((provider) => provider.keyVariable),
    ...Object.values(models).map((entry) => entry.api_key_env),
  ];
  return variables.flatMap((variable) => (variable && env[variable]?.trim()) || []);
}
