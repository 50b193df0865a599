import { finished } from "node:stream/promises";
import { Client as McpClient, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { ProtocolErrorCode, Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { headersOf, urlOf } from "../client/client.ts";
import { unreachable } from "../client/errors.ts";
import { droverVersion } from "../host/version.ts";
import { causeOf, messageOf, OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Client } from "./client.ts";
import { stopRequested } from "./terminal.ts";

/** Serves standard input and output, in either generation of the protocol, with the tools of a server's `/mcp`. */
export async function bridge(client: Client): Promise<void> {
  const about = { name: "drover", version: droverVersion() };
  const upstream = new McpClient(about, { versionNegotiation: { mode: { pin: "2026-07-28" } }, logger: {} });
  const { url } = await client.locate();
  // A wrong key or address is told at once, and in plain words.
  await client.get("/drover/v1/caller");
  const transport = new StreamableHTTPClientTransport(new URL(url), { fetch: (_, init) => send(client, init) });
  await upstream.connect(transport).catch((error: unknown) => {
    throw new OperatorError(`Cannot use ${url}/mcp: ${messageOf(error)}`);
  });

  const served = serveStdio(() => {
    const server = new Server(about, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", async (_, { mcpReq: { signal } }) => {
      const { tools } = await upstream.request({ method: "tools/list" }, { signal });
      return { tools };
    });
    server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
      const progressToken = params._meta?.progressToken;
      const { content, structuredContent, isError } = await upstream.request(
        { method: "tools/call", params: { name: params.name, arguments: params.arguments } },
        {
          signal: mcpReq.signal,
          // The server's own wait is shorter, but a call may first wait its turn.
          timeout: 2 * limits.invocationWaitMsMax,
          onprogress:
            progressToken === undefined
              ? undefined
              : (news) => {
                  mcpReq
                    .notify({ method: "notifications/progress", params: { ...news, progressToken } })
                    .catch(() => {});
                },
        },
      );
      return { content, structuredContent, isError };
    });
    return server;
  });
  await Promise.race([finished(process.stdin).catch(() => {}), stopRequested()]);
  await served.close();
  await upstream.close();
}

/** The server of a data folder is located anew each time, as a restart changes its key. */
async function send(client: Client, init: RequestInit = {}): Promise<Response> {
  const connection = await client.locate();
  const headers = { ...Object.fromEntries(new Headers(init.headers)), ...headersOf(connection) };
  const url = urlOf(connection, "/mcp", {});
  const response = await fetch(url, { ...init, headers, redirect: "error" }).catch((error: unknown) => {
    throw init.signal?.aborted ? error : unreachable(connection.url, error);
  });
  const isStream = response.headers.get("content-type")?.startsWith("text/event-stream");
  return isStream && response.body
    ? new Response(ReadableStream.from(answered(response.body, init)), response)
    : response;
}

/** The library does not fail a request whose stream breaks, so the break is made the request's answer. */
async function* answered(frames: AsyncIterable<Uint8Array>, { body, signal }: RequestInit): AsyncGenerator<Uint8Array> {
  try {
    yield* frames;
  } catch (cause) {
    if (signal?.aborted || typeof body !== "string") throw cause;
    const { id } = JSON.parse(body) as { id: unknown };
    const message = `The connection to Drover broke (${causeOf(cause)}). Work that it had accepted goes on.`;
    const error = { code: ProtocolErrorCode.InternalError, message };
    yield Buffer.from(`\n\ndata: ${JSON.stringify({ jsonrpc: "2.0", id, error })}\n\n`);
  }
}
