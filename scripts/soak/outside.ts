import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { startModel, type Turn } from "../../bench/model.ts";

export type Call = NonNullable<Turn["call"]>;

export const call = (name: string, input: object = {}): Call => ({ name, input });
export const bash = (command: string) => call("bash", { command });

/** A message that has the model make these calls, one a step. So the model keeps nothing, and any thread can be told. */
export const ordering = (...calls: Call[]) => `Calls: ${Buffer.from(JSON.stringify(calls)).toString("base64url")}`;

function obey(body: string): Turn {
  const { messages } = JSON.parse(body) as { messages: { role: string; content: unknown }[] };
  const orders = messages.map(
    ({ role, content }) => role === "user" && /Calls: ([\w-]+)/.exec(JSON.stringify(content)),
  );
  const at = orders.findLastIndex(Boolean);
  const [, order] = orders[at] || [];
  const calls = order ? (JSON.parse(Buffer.from(order, "base64url").toString()) as Call[]) : [];
  return { afterMs: 100, call: calls[messages.slice(at).filter(({ role }) => role === "assistant").length] };
}

function answerMcp(body: string): object | undefined {
  const { id, method } = JSON.parse(body) as { id?: number; method: string };
  const results: Record<string, object> = {
    initialize: { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "a", version: "1" } },
    "tools/list": { tools: [{ name: "ping", description: "Answers.", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "pong" }] },
  };
  const result = results[method];
  const outcome = result ? { result } : { error: { code: -32601, message: "No such method." } };
  return id === undefined ? undefined : { jsonrpc: "2.0", id, ...outcome };
}

/** The world outside, all on loopback: a model, and a site that is an MCP server at `/mcp` and says "ok" elsewhere. */
export async function startOutside() {
  const site = createServer((request, response) => {
    const answer = (body: string) => {
      if (request.url !== "/mcp") return response.end("ok");
      if (request.method !== "POST") return response.writeHead(405).end();
      const reply = answerMcp(body);
      return response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(JSON.stringify(reply));
    };
    text(request).then(answer, () => {});
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const model = await startModel();
  return {
    url: `http://127.0.0.1:${(site.address() as AddressInfo).port}`,
    modelUrl: model.url,
    model: `anthropic/${model.add(obey, "obliging")}`,
    [Symbol.dispose](): void {
      model[Symbol.dispose]();
      site.close().closeAllConnections();
    },
  };
}

export type Outside = Awaited<ReturnType<typeof startOutside>>;
