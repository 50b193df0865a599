import assert from "node:assert";
import { Agent, type Dispatcher, EnvHttpProxyAgent, request, fetch as undiciFetch } from "undici";

import { limits } from "../protocol/limits.ts";

export type Fetch = typeof globalThis.fetch;

export interface Outbound {
  /** For addresses that the operator chose. Honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
  readonly fetch: Fetch;
  /** For programs that Drover itself started on loopback, which a company's proxy could not reach. */
  readonly direct: Fetch;
  /** The same two, for calls to an API. */
  readonly api: { readonly fetch: Fetch; readonly direct: Fetch };
  close(): Promise<void>;
}

export function companyProxies(env: NodeJS.ProcessEnv) {
  const read = (name: string) => env[name] ?? env[name.toUpperCase()] ?? "";
  return { http: read("http_proxy"), https: read("https_proxy"), except: read("no_proxy") };
}

/** Every outward request of the server leaves through here. Node itself adds the certificates in `NODE_EXTRA_CA_CERTS`. */
export function createOutbound(env: NodeJS.ProcessEnv): Outbound {
  // Callers set their own deadlines: a model may think for longer than undici would wait.
  const patient = { headersTimeout: 0, bodyTimeout: 0 };
  const direct = new Agent(patient);
  const { http, https, except } = companyProxies(env);
  const proxied = new EnvHttpProxyAgent({ ...patient, httpProxy: http, httpsProxy: https, noProxy: except });
  return {
    fetch: through(proxied),
    direct: through(direct),
    api: { fetch: plainly(proxied), direct: plainly(direct) },
    async close() {
      await Promise.all([direct.destroy(), proxied.destroy()]);
    },
  };
}

// Node's own fetch is an older undici, which cannot use this one's dispatchers. The two differ only in their types.
function through(dispatcher: Dispatcher): Fetch {
  const send: typeof undiciFetch = (input, init) => undiciFetch(input, { ...init, dispatcher });
  return send as unknown as Fetch;
}

/**
 * As much of `fetch` as an API needs, at half its cost. It follows no redirect, which would carry a key to another
 * address, and it cuts off a reply that never ends.
 */
function plainly(dispatcher: Dispatcher): Fetch {
  return async (url, init) => {
    assert(!(url instanceof Request) && typeof (init?.body ?? "") === "string", "an API call is an address and text");
    const { method = "GET", signal, body } = init as { method?: string; signal?: AbortSignal; body?: string };
    const reply = await request(url, {
      dispatcher,
      method,
      signal,
      body,
      headers: init?.headers as Record<string, string>,
    });
    const headers = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response(ReadableStream.from(bounded(reply.body)), { status: reply.statusCode, headers });
  };
}

async function* bounded(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > limits.apiReplyBytesMax) throw new Error(`The reply ran past ${limits.apiReplyBytesMax} bytes.`);
    yield chunk;
  }
}
