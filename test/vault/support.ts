import type { RequestListener } from "node:http";
import { randomText } from "../../src/protocol/ids.ts";

/** A made-up secret that no scanner knows by its shape, so that only the vault can keep it. */
export const newSecret = (label = "value") => `canary.${label}.${randomText(10).toLowerCase()}`;

export const bearer = (mcp_server_url: string, token = newSecret()) =>
  ({ type: "static_bearer", mcp_server_url, token }) as const;

export const variable = (secret_name: string, secret_value = newSecret(), more = {}) =>
  ({ type: "environment_variable", secret_name, secret_value, networking: { type: "unrestricted" }, ...more }) as const;

export const oauth = (mcp_server_url: string, refresh: object | null = {}, more = {}) =>
  ({
    type: "mcp_oauth",
    mcp_server_url,
    access_token: newSecret("access"),
    refresh: refresh && {
      token_endpoint: new URL("/token", mcp_server_url).href,
      client_id: "client",
      refresh_token: newSecret("refresh"),
      token_endpoint_auth: { type: "client_secret_basic", client_secret: newSecret("client") },
      ...refresh,
    },
    ...more,
  }) as const;

/** A rejection is left unhandled, which fails the test. */
export const answering =
  (answer: (...args: Parameters<RequestListener>) => Promise<unknown>): RequestListener =>
  (request, response) =>
    void answer(request, response);
