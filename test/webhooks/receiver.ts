import { createServer, type IncomingHttpHeaders } from "node:http";
import { text } from "node:stream/consumers";
import { onLoopback } from "../support/network.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { answering } from "../vault/support.ts";

export const endpoints = "/drover/v1/webhook_endpoints";

export interface Received {
  readonly path: string | undefined;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
  readonly event: Json;
}

export const never = () => new Promise<number>(() => {});

/** A server that takes webhooks, and answers with the status that `answer` gives. */
export async function startReceiver(answer: (received: Received) => number | Promise<number> = () => 204) {
  const state = { answer, received: [] as Received[] };
  const listening = await onLoopback(
    createServer(
      answering(async (request, response) => {
        // A server that is killed may leave a request half sent.
        const body = await text(request).catch(() => undefined);
        if (body === undefined) return;
        const received = { path: request.url, headers: request.headers, body, event: JSON.parse(body) };
        state.received.push(received);
        response.writeHead(await state.answer(received), { location: "/elsewhere" }).end();
      }),
    ),
  );
  return Object.assign(state, listening, { url: `http://127.0.0.1:${listening.port}/hook` });
}
