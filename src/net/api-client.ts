import assert from "node:assert";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { codeOf } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { proxyFor, targetOf, type Upstream } from "./destination.ts";

/**
 * As much of `fetch` as an API needs, on `node:http` alone. It follows no redirect, which would carry a key to another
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
      let isAnswered = false;
      request.on("response", () => (isAnswered = true));
      // Node's own `signal` destroys with an error, which nothing catches if the socket is just going back to its pool.
      const giveUp = (reason: unknown) => {
        reject(reason);
        request.destroy();
      };
      const abort = () => giveUp(signal?.reason);
      signal?.addEventListener("abort", abort);
      request.on("close", () => {
        signal?.removeEventListener("abort", abort);
        // After a 101, Node tells of neither a reply nor an error.
        if (!isAnswered) reject(new Error(`${url.host} closed the connection with no reply`));
      });
      request.on("error", reject).on("timeout", () => {
        if (!isConnected(request.socket)) giveUp(tooSlow(url.host));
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
  const Agent = isSecure ? (proxy ? TunnelAgent : https.Agent) : http.Agent;
  return new Agent({
    keepAlive: true,
    keepAliveMsecs: limits.apiProbeMs,
    timeout: limits.apiIdleMs,
    proxyEnv: proxy && { HTTP_PROXY: proxy.href, HTTPS_PROXY: proxy.href },
  });
}

const tooSlow = (host: unknown) => new Error(`${String(host)} did not take the connection in time`);

/**
 * Left alone, Node quotes the proxy's password when a tunnel is refused, and leaves that socket open with nothing to catch
 * its errors. Nor does its time-out cover the handshake inside a tunnel.
 */
class TunnelAgent extends https.Agent {
  override createConnection(options: https.RequestOptions, done: (error: Error | null, tunnel: Duplex) => void) {
    const settle = (error: (Error & { statusCode?: number }) | null, tunnel: Duplex) => {
      clearTimeout(deadline);
      if (error) toProxy.destroy();
      const isRefusal = error?.statusCode !== undefined;
      done(
        isRefusal ? new Error(`the proxy answered ${error.statusCode} when asked for ${options.host}`) : error,
        tunnel,
      );
    };
    const toProxy = super.createConnection(options, settle) ?? assert.fail("Node dials the proxy at once");
    const deadline = setTimeout(() => settle(tooSlow(options.host), toProxy), limits.apiConnectMs).unref();
    return toProxy;
  }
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
