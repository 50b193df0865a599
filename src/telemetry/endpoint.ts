import { type ProviderName, providerNames } from "../models/endpoints.ts";

const endpointPattern = new RegExp(`(?:^|:)(${providerNames.join("|")})/(.+)$`);

/** The provider and model in the log's name for an endpoint. Only the model that Drover itself runs has no provider there. */
export function partsOfEndpoint(endpoint: string): { provider: ProviderName | "local"; model: string } {
  const [, provider, model = endpoint] = endpointPattern.exec(endpoint) ?? [];
  return { provider: providerNames.find((name) => name === provider) ?? "local", model };
}
