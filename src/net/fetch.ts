import { Agent, type Dispatcher, EnvHttpProxyAgent, fetch as undiciFetch } from "undici";

export type Fetch = typeof globalThis.fetch;

export interface Outbound {
  /** For addresses that the operator chose. Honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
  readonly fetch: Fetch;
  /** For programs that Drover itself started on loopback, which a company's proxy could not reach. */
  readonly direct: Fetch;
  close(): Promise<void>;
}

/** Every outward request leaves through here. Node itself adds the certificates in `NODE_EXTRA_CA_CERTS`. */
export function createOutbound(env: NodeJS.ProcessEnv): Outbound {
  // Callers set their own deadlines: a model may think for longer than undici would wait.
  const patient = { headersTimeout: 0, bodyTimeout: 0 };
  const direct = new Agent(patient);
  const proxied = new EnvHttpProxyAgent({
    ...patient,
    httpProxy: env.http_proxy ?? env.HTTP_PROXY ?? "",
    httpsProxy: env.https_proxy ?? env.HTTPS_PROXY ?? "",
    noProxy: env.no_proxy ?? env.NO_PROXY ?? "",
  });
  return {
    fetch: through(proxied),
    direct: through(direct),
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
