import assert from "node:assert";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { codeOf } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { proxyFor, targetOf, type Upstream } from "./destination.ts";

/**
 * As much of `fetch` as an API needs, at a third of its cost. It follows no redirect, which would carry a key to another
 * address, and it cuts off a reply that never ends. Callers set their own deadlines, as a model may think for minutes.
 */
export class ApiClient implements Disposable {
  readonly #upstream: Upstream;
  readonly #agents = new Map<string, http.Agent>();

  constructor(upstream: Upstream = { http: "", https: "", except: "" }) {
    this.#upstream = upstream;
  }

  readonly fetch: typeof fetch = async (address, init) => {
    assert(!(address instanceof Request) && typeof (init?.body ?? "") === "string", "a call is an address and text");
    const { method, signal, body } = init as { method?: string; signal?: AbortSignal; body?: string };
    const url = new URL(address);
    const headers = init?.headers as Record<string, string>;
    const options = { method, headers, agent: this.#agentFor(url), timeout: limits.apiConnectMs };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      signal?.throwIfAborted();
      const request = (url.protocol === "https:" ? https : http).request(url, options, resolve);
      // Node's own `signal` destroys with an error, which nothing catches if the socket is just going back to its pool.
      const giveUp = (reason: unknown) => {
        reject(reason);
        request.destroy();
      };
      const abort = () => giveUp(signal?.reason);
      signal?.addEventListener("abort", abort);
      request.on("close", () => signal?.removeEventListener("abort", abort));
      request.on("error", reject).on("timeout", () => {
        if (!isConnected(request.socket)) giveUp(new Error(`${url.host} did not take the connection in time`));
      });
      request.end(body);
    });
    const received = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response(ReadableStream.from(bodyOf(reply, signal)), { status: reply.statusCode, headers: received });
  };

  [Symbol.dispose](): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #agentFor(url: URL): http.Agent {
    const isSecure = url.protocol === "https:";
    const agent = this.#agents.get(url.origin) ?? newAgent(isSecure, proxyFor(targetOf(url), isSecure, this.#upstream));
    this.#agents.set(url.origin, agent);
    return agent;
  }
}

function newAgent(isSecure: boolean, proxy: URL | undefined): http.Agent {
  return new (isSecure ? https : http).Agent({
    keepAlive: true,
    keepAliveMsecs: limits.apiProbeMs,
    timeout: limits.apiIdleMs,
    proxyEnv: proxy && { HTTP_PROXY: proxy.href, HTTPS_PROXY: proxy.href },
  });
}

function isConnected(socket: Socket | null): boolean {
  return socket instanceof TLSSocket ? !!socket.getPeerFinished() : !!socket && !socket.connecting;
}

async function* bodyOf(reply: AsyncIterable<Buffer>, signal: AbortSignal | undefined): AsyncGenerator<Buffer> {
  let bytes = 0;
  try {
    for await (const chunk of reply) {
      bytes += chunk.length;
      if (bytes > limits.apiReplyBytesMax) throw new Error(`The reply ran past ${limits.apiReplyBytesMax} bytes.`);
      yield chunk;
    }
  } catch (error) {
    signal?.throwIfAborted();
    // Node says only "aborted".
    throw codeOf(error) === "ECONNRESET" ? new Error("The connection closed before the reply's end.") : error;
  }
}
