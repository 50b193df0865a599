import { createMcpHandler, isInitializeRequest, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { z } from "zod";
import { digestOf } from "../../blobs/blobs.ts";
import { ApiError } from "../../protocol/errors.ts";
import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { readJson } from "../request.ts";
import type { Call } from "../route.ts";
import { rpcError } from "./error.ts";
import { serverFor } from "./server.ts";

/**
 * One POST to `/mcp`, in either generation of the protocol. In 2026-07-28 a client withdraws a call by hanging up.
 * Before it, hanging up meant nothing, and a client sends a notice that names the call's id. Ids are only a client's
 * own, so each client is given a session id to tell them apart. Nothing is kept of it, and it outlasts a restart.
 */

const sessionHeader = "mcp-session-id";

const withdrawal = z.object({
  method: z.literal("notifications/cancelled"),
  params: z.object({ requestId: z.union([z.string(), z.number()]) }),
});

export async function exchange(call: Call<string, unknown, unknown>): Promise<Response> {
  const { tenant, actor, gate, raw } = call;
  let parsedBody: unknown;
  try {
    parsedBody = gate.clean(await readJson(raw.request));
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 400) throw error;
    return rpcError(400, ProtocolErrorCode.ParseError, gate.clean(error.message));
  }
  if (Array.isArray(parsedBody))
    return rpcError(400, ProtocolErrorCode.InvalidRequest, "Drover takes no batches. Send each message by itself.");

  const client = raw.request.headers.get(sessionHeader);
  // The notice may come to another node than the call did.
  const notices = (id: string | number) =>
    call.store.news.topic(`withdrawn ${digestOf(JSON.stringify([tenant, actor, client, id]))}`);
  const withdrawn = withdrawal.safeParse(parsedBody).data?.params.requestId;
  if (client && withdrawn !== undefined) notices(withdrawn).tell(null);
  if (isInitializeRequest(parsedBody)) raw.response.setHeader(sessionHeader, randomText(24));

  function byNotice(id: string | number): AbortSignal {
    const own = new AbortController();
    const listening = notices(id).on(() => own.abort());
    // A client that withdraws a call may hang up before its notice has come.
    const forget = () => setTimeout(() => listening[Symbol.dispose](), limits.mcpNoticeMs).unref();
    if (raw.response.destroyed) forget();
    else raw.response.once("close", forget);
    return own.signal;
  }
  const handler = createMcpHandler(({ era }) => serverFor(call, era === "modern" ? (_, closed) => closed : byNotice), {
    // A stream's pings keep a long call from looking dead.
    responseMode: "sse",
    keepAliveMs: limits.streamPingMs,
    logger: {},
  });
  return handler.fetch(raw.request, { parsedBody });
}
