import { once } from "node:events";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { limits } from "../protocol/limits.ts";
import type { Call } from "./route.ts";

type Open = Pick<Call<string, unknown, unknown>, "stopping" | "raw">;

/** Aborted when the client leaves, the server stops, or `forMs` have passed. */
export function whileOpen({ stopping, raw: { response } }: Open, forMs?: number): AbortSignal {
  const over = new AbortController();
  const timer = forMs === undefined ? undefined : setTimeout(() => over.abort(), forMs).unref();
  response.on("close", () => {
    clearTimeout(timer);
    over.abort();
  });
  if (response.destroyed) over.abort();
  return AbortSignal.any([over.signal, stopping]);
}

/** Resolves once the client can take more. Frames that `canWait` go out with the next that cannot, or shortly. */
type Write = (frames: string, how?: { canWait: boolean }) => Promise<void>;

/** Answers with server-sent events for as long as `tell` runs. */
export async function eventStream(
  call: Open,
  headers: Record<string, string>,
  tell: (write: Write, signal: AbortSignal) => Promise<void>,
): Promise<Response> {
  const { response } = call.raw;
  const head = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
    ...headers,
  };
  // Hono makes its own reply to HEAD out of ours, and would send it although ours says that it has been sent.
  if (response.req.method === "HEAD") return new Response(null, { headers: head });
  const signal = whileOpen(call);
  response.writeHead(200, head);
  response.flushHeaders();
  const pings = setInterval(() => response.writableNeedDrain || response.write(": ping\n\n"), limits.streamPingMs);
  let waiting = "";
  let timer: NodeJS.Timeout | undefined;
  const flush = () => {
    clearTimeout(timer);
    if (waiting) response.write(waiting);
    [waiting, timer] = ["", undefined];
  };
  const write: Write = async (frames, how) => {
    waiting += frames;
    if (how?.canWait && waiting.length < response.writableHighWaterMark)
      timer ??= setTimeout(flush, limits.streamGatherMs);
    else flush();
    if (response.writableNeedDrain) await once(response, "drain", { signal }).catch(() => {});
  };
  try {
    await tell(write, signal);
  } finally {
    clearInterval(pings);
    flush();
    response.end();
  }
  return RESPONSE_ALREADY_SENT;
}
