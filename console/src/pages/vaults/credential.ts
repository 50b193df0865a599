import type { BodyOf, ItemOf } from "drover/client";

/** From a credential to the fields of its form, and from those to a request. */

export type Credential = ItemOf<"/v1/vaults/:vault/credentials">;
type Auth = Credential["auth"];
type NewAuth = BodyOf<"POST", "/v1/vaults/:vault/credentials">["auth"];
type ChangedAuth = BodyOf<"POST", "/v1/vaults/:vault/credentials/:credential">["auth"];

export const kinds: Readonly<Record<Auth["type"], string>> = {
  environment_variable: "Variable in the sandbox",
  static_bearer: "Bearer token",
  mcp_oauth: "OAuth for an MCP server",
};

export const clientAuths = {
  none: "No client secret",
  client_secret_basic: "A secret in the header",
  client_secret_post: "A secret in the body",
};

export function nameOf({ display_name, auth }: Credential): string {
  return display_name ?? (auth.type === "environment_variable" ? auth.secret_name : auth.mcp_server_url);
}

export const paramsOf = ({ vault_id, id }: Credential) => ({ vault: vault_id, credential: id });

export const blank = {
  type: "environment_variable" as Auth["type"],
  name: "",
  secret: "",
  variable: "",
  anyHost: false,
  hosts: [] as string[],
  inHeader: true,
  inBody: false,
  url: "",
  expiresAt: "",
  renews: false,
  tokenEndpoint: "",
  clientId: "",
  clientAuth: "none" as keyof typeof clientAuths,
  clientSecret: "",
  refreshToken: "",
  scope: "",
  resource: "",
};

export type Values = typeof blank;

export function valuesOf({ display_name, auth }: Credential): Values {
  const common = { ...blank, type: auth.type, name: display_name ?? "" };
  if (auth.type === "environment_variable") {
    const { secret_name: variable, networking, injection_location: at } = auth;
    const hosts = networking.type === "limited" ? networking.allowed_hosts : [];
    return { ...common, variable, hosts, anyHost: networking.type !== "limited", inHeader: at.header, inBody: at.body };
  }
  const refresh = auth.type === "mcp_oauth" && auth.refresh;
  const renewal = refresh && { renews: true, clientAuth: refresh.token_endpoint_auth.type, scope: refresh.scope ?? "" };
  return { ...common, url: auth.mcp_server_url, ...renewal };
}

function sending({ anyHost, hosts, inHeader, inBody }: Values) {
  return {
    networking: anyHost ? ({ type: "unrestricted" } as const) : ({ type: "limited", allowed_hosts: hosts } as const),
    injection_location: { header: inHeader, body: inBody },
  };
}

const expiryOf = ({ expiresAt }: Values) => (expiresAt ? new Date(expiresAt).toISOString() : null);

/** A token holds no white space, so any around it came with the paste. A variable's value goes as it is. */
export function newAuth(values: Values): NewAuth {
  const { type, secret, url: mcp_server_url, clientAuth } = values;
  if (type === "environment_variable")
    return { type, secret_name: values.variable, secret_value: secret, ...sending(values) };
  if (type === "static_bearer") return { type, mcp_server_url, token: secret.trim() };
  const refresh = {
    token_endpoint: values.tokenEndpoint,
    client_id: values.clientId,
    refresh_token: values.refreshToken.trim(),
    token_endpoint_auth:
      clientAuth === "none" ? { type: clientAuth } : { type: clientAuth, client_secret: values.clientSecret.trim() },
    scope: values.scope,
    resource: values.resource,
  };
  const token = { access_token: secret.trim(), expires_at: expiryOf(values) };
  return { type, mcp_server_url, ...token, refresh: values.renews ? refresh : null };
}

/** A secret that is left empty stays as it is. */
export function changedAuth(values: Values): ChangedAuth {
  const { type, secret, clientAuth } = values;
  const given = (text: string) => text.trim() || undefined;
  if (type === "environment_variable") return { type, secret_value: secret || undefined, ...sending(values) };
  if (type === "static_bearer") return { type, token: given(secret) };
  const refresh = {
    refresh_token: given(values.refreshToken),
    token_endpoint_auth:
      clientAuth === "none" ? undefined : { type: clientAuth, client_secret: given(values.clientSecret) },
    scope: values.scope,
  };
  return {
    type,
    access_token: given(secret),
    // The old token's expiry says nothing of a new one.
    expires_at: given(secret) || values.expiresAt ? expiryOf(values) : undefined,
    refresh: values.renews ? refresh : undefined,
  };
}
