import assert from "node:assert";
import { realNetwork } from "../../src/net/guard.ts";
import { createGuarded } from "../../src/net/guarded.ts";
import { toolsByName } from "../../src/session/tools/offered.ts";
import { RemoteServers } from "../../src/tools/mcp/remote.ts";
import type { Json } from "./scripted/shapes.ts";

/** The client that `conformance client` runs: Drover's own source of MCP tools lists a server's tools, and calls each. */

const guarded = createGuarded({
  allowPrivate: [{ host: "localhost" }],
  upstream: { http: "", https: "", except: "" },
  network: realNetwork,
  blocks: { against: () => undefined, watch: () => ({ [Symbol.dispose]() {} }) },
});
const nothing = async () => undefined;
const servers = new RemoteServers({ guarded, vaults: { bearerFor: nothing, renew: nothing } });

const agent = {
  id: "agent_test",
  mcp_servers: [{ name: "it", url: process.argv.at(-1) }],
  tools: [{ type: "mcp_toolset", mcp_server_name: "it", default_config: {}, configs: [] }],
  drover: {},
};
const state: Json = { settings: { agent, stores: [] }, lists: {}, turn: { grants: [] } };
const context = {
  session: { tenant: "default", id: "sesn_test" },
  epoch: 1,
  state,
  signal: AbortSignal.timeout(20_000),
};

try {
  for (const aside of await servers.listTools(context)) {
    assert(aside.type === "tools.listed", JSON.stringify(aside));
    state.lists = aside.lists;
  }
  for (const { name, mcp, input_schema } of toolsByName(state).values()) {
    const input = Object.fromEntries(Object.keys(input_schema.properties ?? {}).map((key) => [key, 2]));
    const call: Json = { id: "call", name, mcp, input };
    await servers.source.prepare(call);
    const end: Json = await servers.source.execute({ ...context, call, journal: null });
    assert(!end.is_error, JSON.stringify(end.content));
  }
} finally {
  await servers[Symbol.asyncDispose]();
  await guarded.close();
}
