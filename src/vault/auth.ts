import { invalid } from "../protocol/errors.ts";
import { fitsHeader } from "../protocol/secret.ts";
import { timestamp } from "../protocol/time.ts";
import type { Auth, AuthCreate, AuthUpdate } from "../protocol/vault.ts";

/** Parts a credential's `auth` into what is shown and what is sealed. */

export interface Secrets {
  /** The token, the access token or the variable's value. */
  readonly value: string;
  readonly refresh_token?: string;
  readonly client_secret?: string;
}

export interface Parted {
  readonly auth: Auth;
  readonly secrets: Secrets;
}

type OfType<Union, Type> = Extract<Union, { type: Type }>;

export function valuesOf({ value, refresh_token, client_secret }: Secrets): string[] {
  return [value, refresh_token, client_secret].filter((each) => each !== undefined);
}

export function newAuth(params: AuthCreate, now: number): Parted {
  switch (params.type) {
    case "static_bearer":
      return { auth: { type: params.type, mcp_server_url: params.mcp_server_url }, secrets: { value: params.token } };
    case "mcp_oauth":
      return newOauth(params, now);
    case "environment_variable": {
      const { secret_value, injection_location: given = { header: true, body: true }, ...rest } = params;
      return variable({ ...rest, injection_location: { header: false, body: false, ...given } }, secret_value);
    }
  }
}

function newOauth(params: OfType<AuthCreate, "mcp_oauth">, now: number): Parted {
  const { type, mcp_server_url, access_token: value } = params;
  const shown = { type, mcp_server_url, expires_at: expiryOf(params.expires_at, now) };
  if (!params.refresh) return { auth: { ...shown, refresh: null }, secrets: { value } };
  const { token_endpoint, client_id, refresh_token, token_endpoint_auth: client, resource, scope } = params.refresh;
  const refresh = {
    token_endpoint,
    client_id,
    token_endpoint_auth: { type: client.type },
    resource: resource || null,
    scope: scope || null,
  };
  const client_secret = client.type === "none" ? undefined : client.client_secret;
  return { auth: { ...shown, refresh }, secrets: { value, refresh_token, client_secret } };
}

export function updatedAuth({ auth, secrets }: Parted, params: AuthUpdate, now: number): Parted {
  if (auth.type === "static_bearer" && params.type === auth.type)
    return { auth, secrets: { value: params.token ?? secrets.value } };
  if (auth.type === "mcp_oauth" && params.type === auth.type) return updatedOauth(auth, secrets, params, now);
  if (auth.type === "environment_variable" && params.type === auth.type) {
    const networking = params.networking ?? auth.networking;
    const injection_location = { ...auth.injection_location, ...params.injection_location };
    return variable({ ...auth, networking, injection_location }, params.secret_value ?? secrets.value);
  }
  throw invalid(`auth.type: this credential is of the type "${auth.type}", which cannot change`);
}

function updatedOauth(
  auth: OfType<Auth, "mcp_oauth">,
  secrets: Secrets,
  params: OfType<AuthUpdate, "mcp_oauth">,
  now: number,
): Parted {
  const { refresh_token, scope, token_endpoint_auth: client } = params.refresh ?? {};
  if (params.refresh && !auth.refresh) throw invalid("auth.refresh: this credential was made without it");
  if (client && !secrets.client_secret)
    throw invalid("auth.refresh.token_endpoint_auth: this credential was made without a client secret");
  return {
    auth: {
      ...auth,
      expires_at: params.expires_at === undefined ? auth.expires_at : expiryOf(params.expires_at, now),
      refresh: auth.refresh && { ...auth.refresh, scope: (scope ?? auth.refresh.scope) || null },
    },
    secrets: {
      value: params.access_token ?? secrets.value,
      refresh_token: refresh_token ?? secrets.refresh_token,
      client_secret: client?.client_secret ?? secrets.client_secret,
    },
  };
}

function expiryOf(time: number | null | undefined, now: number): string | null {
  if (time == null) return null;
  if (time <= now) throw invalid("auth.expires_at: must be in the future");
  return timestamp(time);
}

function variable(auth: OfType<Auth, "environment_variable">, value: string): Parted {
  const { header, body } = auth.injection_location;
  if (!header && !body) throw invalid("auth.injection_location: must enable header, body or both");
  if (header && !fitsHeader(value)) {
    throw invalid(
      "auth.secret_value: holds a line break or another character that no header can: remove it, or enable only the body in injection_location",
    );
  }
  return { auth, secrets: { value } };
}
