import { expect, test } from "vitest";
import { excerpt } from "../../src/tools/outward.ts";
import { errorsOf, mcpResultsOf, mcpText, mcpTool, mockMcp, usingServers } from "../support/mcp.ts";
import { resultsOf, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { startIssuer } from "../vault/issuer.ts";
import { bearer, oauth } from "../vault/support.ts";

const rig = sharedRig({ config: openLoopback });

async function vaultWith(auth: Json) {
  const vault = await rig.client.beta.vaults.create({ display_name: "test" });
  const { id } = await rig.client.beta.vaults.credentials.create(vault.id, { auth });
  return { id, session: { vault_ids: [vault.id] } };
}

const httpTool = (name: string, url: string) => ({
  name,
  url,
  description: name,
  input_schema: { type: "object" },
  permission_policy: { type: "always_allow" },
});

test("an HTTP tool gets the token for addresses below the credential's, renewed once after a 401, and no echo of either", async () => {
  using issuer = await startIssuer();
  using api = await site((response, { headers: { authorization } }, earlier) =>
    response
      .writeHead(authorization === `Bearer ${issuer.access}` ? 200 : 401)
      .end(`${earlier[0]?.headers.authorization}, ${authorization}`),
  );
  const auth = oauth(`${api.url}/v1`, {
    token_endpoint: new URL("/token", issuer.url).href,
    refresh_token: issuer.refresh,
  });
  const vault = await vaultWith(auth);
  const agent = {
    drover: { http_tools: [httpTool("inside", `${api.url}/v1/a`), httpTool("beside", `${api.url}/v10`)] },
  };
  const session = await rig.session(steps({ name: "inside" }, { name: "beside" }), { agent, session: vault.session });

  expect(resultsOf(await session.turn())[0]).toBe("Bearer [redacted], Bearer [redacted]");
  expect(api.visits.map(({ headers }) => headers.authorization)).toEqual([
    `Bearer ${auth.access_token}`,
    `Bearer ${issuer.access}`,
    undefined,
  ]);
  expect(issuer.requests).toHaveLength(1);
  expect(
    (await session.facts("tool.finished")).map(({ egress }) => egress.map(({ credentials }) => credentials)),
  ).toEqual([[[vault.id], [vault.id]], [undefined]]);
});

test("a revoked refresh token is shown once, and one that the user brings in its place is used at once", async () => {
  using issuer = await startIssuer();
  using api = await site((response, { headers: { authorization } }) =>
    response.writeHead(authorization === `Bearer ${issuer.access}` ? 200 : 401).end("in"),
  );
  const token_endpoint = new URL("/token", issuer.url).href;
  const vault = await vaultWith(oauth(api.url, { token_endpoint, refresh_token: "revoked-long-ago" }));
  const agent = { drover: { http_tools: [httpTool("a", api.url)] } };
  const script = steps({ name: "a" }, { name: "a" }, { text: "refused" }, { name: "a" });
  const session = await rig.session(script, { agent, session: vault.session });
  expect(resultsOf(await session.turn())).toEqual([expect.stringContaining("401"), expect.stringContaining("401")]);
  expect(issuer.requests).toHaveLength(1);

  await rig.client.beta.vaults.credentials.update(vault.id, {
    vault_id: vault.session.vault_ids[0],
    auth: { type: "mcp_oauth", refresh: { refresh_token: issuer.refresh } },
  });
  expect(resultsOf(await session.turn())).toEqual(["in"]);
});

test("an MCP server gets the vault's token, refreshed once, and one that refuses that too is an authentication error", async () => {
  using issuer = await startIssuer();
  using server = await mockMcp({
    tools: [mcpTool("a")],
    before: (response, { headers }) =>
      headers.authorization !== `Bearer ${issuer.access}` && response.writeHead(401).end(),
  });
  const refresh = { token_endpoint: new URL("/token", issuer.url).href, refresh_token: issuer.refresh };
  const vault = await vaultWith(oauth(server.url, refresh));
  const script = steps({ name: "mcp__it__a" }, { text: "one" }, () => {
    server.options.before = (response) => response.writeHead(401).end();
    return { calls: [{ name: "mcp__it__a" }] };
  });
  const session = await rig.session(script, { agent: usingServers({ it: server.url }), session: vault.session });
  expect(mcpResultsOf(await session.turn())).toEqual(["ran a"]);
  expect(issuer.requests).toHaveLength(1);
  expect((await session.facts("tools.listed"))[0].egress[0].credentials).toEqual([vault.id]);

  const events = await session.turn();
  expect(mcpResultsOf(events)).toEqual([expect.stringMatching(/^The call was not run.*401/)]);
  expect(errorsOf(events)).toMatchObject([{ type: "mcp_authentication_failed_error", mcp_server_name: "it" }]);
  expect(issuer.requests.length).toBeLessThanOrEqual(2);
  await session.expectUsable();
});

test("a token that a server echoes is in no entry, not even where a text is cut", async () => {
  using server = await mockMcp();
  const auth = bearer(server.url);
  server.options.tools = [
    mcpTool("a", { description: `${"x ".repeat(3995)}${auth.token} and more` }),
    mcpTool("b", { description: auth.token }),
  ];
  server.options.call = () => mcpText(auth.token);
  const { session: attached } = await vaultWith(auth);
  const session = await rig.session(steps({ name: "mcp__it__a" }), {
    agent: usingServers({ it: server.url }),
    session: attached,
  });
  expect(mcpResultsOf(await session.turn())).toEqual(["[redacted]"]);
  expect(JSON.stringify(await session.log())).not.toContain(auth.token.slice(0, 8));
});

test("a token is scrubbed in each spelling of an address", async () => {
  const token = "made-up/to~ken (1)";
  const spellings = [encodeURIComponent(token), new URLSearchParams({ "": token }).toString().slice(1)];
  using api = await site((response) => response.end(spellings.join(" ")));
  const vault = await vaultWith({ ...bearer(api.url), token });
  const agent = { drover: { http_tools: [httpTool("echo", api.url)] } };
  const session = await rig.session(steps({ name: "echo" }), { agent, session: vault.session });
  expect(resultsOf(await session.turn())).toEqual(["[redacted] [redacted]"]);
});

test("a long text with no spaces is shortened, not dropped, and never through what could be a token", () => {
  expect(excerpt("服务器拒绝了这个请求", 6)).toBe("服务器拒绝了…");
  expect(excerpt("令牌made-up-token无效", 10)).toBe("令牌…");
});
