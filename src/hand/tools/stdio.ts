import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { McpClient } from "../../net/mcp/client.ts";
import { ServerError } from "../../net/mcp/errors.ts";
import { type ToolResult, textResult } from "../../protocol/content.ts";
import { messageOf } from "../../protocol/errors.ts";
import { imageEnvPath } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import type { StdioServer } from "../../protocol/remote-tools.ts";
import type { StdioReply, StdioRequest } from "../../protocol/stdio.ts";
import { quote } from "../../protocol/text.ts";
import { shellOf } from "../caller.ts";
import type { Guest } from "../drivers/driver.ts";
import { type CallContext, deadlineOf } from "./script.ts";
import { bridgeOf, exportsOf } from "./shell.ts";
import type { StdioProcess } from "./stdio-process.ts";

/** The MCP servers of each guest, by shell and name. They end with it. */
const running = new WeakMap<Guest, LRUCache<string, StdioProcess>>();

export async function stdio(context: CallContext, { servers, call }: StdioRequest): Promise<ToolResult> {
  const guest = await context.guest();
  const replies = servers.map(async (server) => {
    const reply: StdioReply = { server: server.name, ...(await ask(context, guest, server, call)) };
    return written(reply, limits.stdioRepliesBytesMax / servers.length);
  });
  return textResult(`[${(await Promise.all(replies)).join()}]`);
}

/** JSON can grow when it is written anew, and a message that is too long would cost every session its hand. */
function written(reply: StdioReply, bytesMax: number): string {
  const text = JSON.stringify(reply);
  if (Buffer.byteLength(text) <= bytesMax) return text;
  const failure = { fate: "answered", reason: "its reply is too large" } as const;
  return JSON.stringify({ server: reply.server, failure } satisfies StdioReply);
}

async function ask(
  context: CallContext,
  guest: Guest,
  server: StdioServer,
  call: StdioRequest["call"],
): Promise<Omit<StdioReply, "server">> {
  let client: McpClient | undefined;
  let fate: "not_run" | "unknown" = "not_run";
  try {
    using starting = deadlineOf(context, limits.stdioStartMs);
    client = await clientOf(context, guest, server, starting.signal);
    if (!call) return { tools: await client.list(starting.signal) };
    fate = "unknown";
    using calling = deadlineOf(context, call.timeout_ms);
    const result = await client.call(call.tool, call.input, {}, calling.signal, call.trace);
    using listing = deadlineOf(context, limits.mcpRelistMs);
    return { result, tools: client.hasChanged ? await client.list(listing.signal).catch(() => undefined) : undefined };
  } catch (error) {
    if (error instanceof ServerError && fate === "unknown")
      return { failure: { fate: "answered", reason: error.message } };
    // Whatever it is still doing is not wanted, and the next call finds a new one.
    client?.close();
    const reason = context.signal.aborted || context.overQuota?.aborted ? "it was stopped" : messageOf(error);
    return { failure: { fate, reason } };
  }
}

async function clientOf(
  context: CallContext,
  guest: Guest,
  server: StdioServer,
  signal: AbortSignal,
): Promise<McpClient> {
  const processes =
    running.get(guest) ??
    new LRUCache<string, StdioProcess>({
      max: limits.stdioServersLiveMax,
      dispose: ({ client }) => client.close(),
    });
  running.set(guest, processes);
  const key = JSON.stringify([shellOf(context), server.name]);
  const script = scriptOf(context, server);
  const known = processes.get(key);
  if (known?.script === script && !known.client.isClosed) return known.client;

  const { StdioProcess } = await import("./stdio-process.ts");
  const start = async (mode: "auto" | "legacy") => {
    const started = new StdioProcess(guest, script, `/dev/shm/.drover-mcp-${hash("sha256", key).slice(0, 16)}`, mode);
    processes.set(key, started);
    await started.client.connect(signal).catch((error: unknown) => {
      started.client.close();
      throw error;
    });
    return started.client;
  };
  // An older server may hang or exit at a request that it does not know. A newer one refuses the old greeting in words.
  return start("legacy").catch((error: unknown) =>
    error instanceof ServerError ? start("auto") : Promise.reject(error),
  );
}

/** It gets the image's variables and the proxy's, and none that the model has exported. */
function scriptOf(context: CallContext, { command, args = [], env = {} }: StdioServer): string {
  const lent = new Map(Object.entries(context.proxyVariables ?? {}));
  const filled = (value: string) =>
    value.replace(/\$\{(\w+)\}/g, (_, name: string) => {
      const placeholder = lent.get(name);
      if (placeholder === undefined) throw new Error(`its env names ${name}, which none of the session's vaults has`);
      return placeholder;
    });
  return [
    `${bridgeOf(context)} . ${imageEnvPath} 2>/dev/null; ${exportsOf(context)}`,
    ...Object.entries(env).map(([name, value]) => `export ${quote(`${name}=${filled(value)}`)};`),
    `exec -- ${[command, ...args].map(quote).join(" ")}`,
  ].join(" ");
}
