import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onLoopback } from "../support/network.ts";
import { answering, newSecret, oauth } from "./support.ts";

/** A token endpoint that takes each refresh token once, and at `/mcp` a server that takes only its latest token. */
export async function startIssuer() {
  const state = {
    access: newSecret("access"),
    refresh: newSecret("refresh"),
    requests: [] as { form: Record<string, string>; headers: Record<string, unknown> }[],
    /** Runs before each request for a token. It may answer in the issuer's place. */
    before: (() => {}) as (form: Record<string, string>) => unknown,
  };

  async function token(form, headers) {
    state.requests.push({ form, headers });
    const instead = await state.before(form);
    if (instead) return instead;
    if (form.refresh_token !== state.refresh) return [400, { error: "invalid_grant", form, headers }];
    Object.assign(state, { access: newSecret("access"), refresh: newSecret("refresh") });
    return [200, { access_token: state.access, refresh_token: state.refresh, expires_in: 3600 }];
  }

  function mcp({ id, method, params }, { authorization }) {
    if (authorization !== `Bearer ${state.access}`) return [401, { refused: authorization }];
    if (id === undefined) return [202];
    const serverInfo = { name: "test", version: "1" };
    const result = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
      "tools/list": { tools: [] },
    }[method];
    return [200, { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "unknown" } }) }];
  }

  const listening = await onLoopback(
    createServer(
      answering(async (request, response) => {
        const body = await text(request);
        const [status, reply, headers] =
          request.method !== "POST"
            ? [405]
            : request.url === "/token"
              ? await token(Object.fromEntries(new URLSearchParams(body)), request.headers)
              : mcp(JSON.parse(body), request.headers);
        response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(reply));
      }),
    ),
  );
  const url = `http://127.0.0.1:${listening.port}/mcp`;
  /** A credential whose access token is of no use, and whose refresh token is. */
  const stale = (refresh = {}, more = {}) => oauth(url, { refresh_token: state.refresh, ...refresh }, more);
  return Object.assign(state, listening, { url, stale });
}
