import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ofType, textOf } from "./rig.ts";
import type { Json } from "./scripted/shapes.ts";
import { site, type Visit } from "./site.ts";

export const mcpTool = (name: string, more = {}) => ({
  name,
  description: name,
  inputSchema: { type: "object" },
  ...more,
});
export const mcpText = (text: string) => ({ content: [{ type: "text", text }] });
export const mcpResultsOf = (events: Json[]) => ofType(events, "agent.mcp_tool_result").map(textOf);
export const errorsOf = (events: Json[]) => ofType(events, "session.error").map(({ error }) => error);

export const mcpToolset = (mcp_server_name: string, type = "always_allow") => ({
  type: "mcp_toolset",
  mcp_server_name,
  default_config: { permission_policy: { type } },
});

/** An agent's fields for these remote servers, by their names. */
export const usingServers = (urls: Record<string, string>) => ({
  mcp_servers: Object.entries(urls).map(([name, url]) => ({ type: "url", name, url })),
  tools: Object.keys(urls).map((name) => mcpToolset(name)),
});

/** A stdio server whose tools count, die, hang and so on. */
export const bashServer = {
  command: "bash",
  args: ["-c", readFileSync(join(import.meta.dirname, "mcp-server.sh"), "utf8")],
};

/** An agent's fields for the six tools and one stdio server, named `it`. */
export const runningServer = (server: object, toolset: object = mcpToolset("it")) => ({
  tools: [{ type: "agent_toolset_20260401" }, toolset],
  drover: { stdio_servers: [{ name: "it", ...server }] },
});

/** Options for Node that keep another project's server on loopback, and make it print its port. */
export const onLoopbackOnly = `--import=${pathToFileURL(join(import.meta.dirname, "mcp-loopback.ts")).href}`;

export interface MockOptions {
  tools?: Json[];
  pageSize?: number;
  /** Gives a call's result, or else answers by itself and gives nothing. */
  call?(params: Json, response: ServerResponse, id: number): Json;
  /** Sees every request first, and may answer it. */
  before?(response: ServerResponse, visit: Visit): unknown;
}

/** A server of the 2025 generation over streamable HTTP, which can be made to misbehave. Its options can be changed. */
export async function mockMcp(options: MockOptions = {}) {
  const sessions = new Set<string>();
  const calls: Json[] = [];
  const listening = await site((response, visit) => {
    options.before?.(response, visit);
    if (response.headersSent || response.destroyed) return;
    const session = String(visit.headers["mcp-session-id"]);
    if (visit.method === "DELETE") sessions.delete(session);
    if (visit.method !== "POST") return void response.writeHead(visit.method === "GET" ? 405 : 200).end();

    const { id, method, params = {} } = JSON.parse(visit.body);
    const reply = (result: Json, headers = {}) =>
      void response
        .writeHead(200, { "content-type": "application/json", ...headers })
        .end(JSON.stringify({ jsonrpc: "2.0", id, result }));
    if (method === "initialize") {
      const fresh = randomUUID();
      sessions.add(fresh);
      const about = { capabilities: { tools: { listChanged: true } }, serverInfo: { name: "mock", version: "1" } };
      return reply({ protocolVersion: "2025-06-18", ...about }, { "mcp-session-id": fresh });
    }
    if (!sessions.has(session)) return void response.writeHead(404).end();
    if (id === undefined || !method) return void response.writeHead(202).end();
    if (method === "tools/list") {
      const { tools = [], pageSize = tools.length } = options;
      const [from, to] = [Number(params.cursor ?? 0), Number(params.cursor ?? 0) + pageSize];
      return reply({ tools: tools.slice(from, to), ...(to < tools.length && { nextCursor: `${to}` }) });
    }
    calls.push(params);
    const result = options.call ? options.call(params, response, id) : mcpText(`ran ${params.name}`);
    if (result) reply(result);
  });
  return { ...listening, url: `${listening.url}/mcp`, options, sessions, calls };
}

/** Begins an event stream with these messages. */
export function streamTo(response: ServerResponse, ...messages: object[]): ServerResponse {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.write(messages.map((message) => `data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`).join(""));
  return response;
}
