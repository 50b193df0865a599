import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { onLoopback } from "./network.ts";

export interface Visit {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** A server on loopback that keeps the requests which it has had. */
export async function site(
  answer: (response: ServerResponse, visit: Visit, earlier: Visit[]) => unknown,
  host = "127.0.0.1",
) {
  const visits: Visit[] = [];
  const server = createServer((request, response) => {
    const { method = "", url = "", headers } = request;
    text(request).then(
      (body) => {
        visits.push({ method, url, headers, body });
        return answer(response, { method, url, headers, body }, visits.slice(0, -1));
      },
      () => {},
    );
  });
  const listening = await onLoopback(server, host);
  return { ...listening, visits, url: `http://${host}:${listening.port}` };
}

export const openLoopback = { egress: { allow_private: ["127.0.0.1", "localhost"] } };
