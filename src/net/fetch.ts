import type { Dispatcher } from "undici";
import { ApiClient } from "./api-client.ts";
import { proxyFor, targetOf } from "./destination.ts";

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

// Callers set their own deadlines.
const patient = { headersTimeout: 0, bodyTimeout: 0 };

/** Every outward request of the server leaves through here. Node itself adds the certificates in `NODE_EXTRA_CA_CERTS`. */
export function createOutbound(env: NodeJS.ProcessEnv): Outbound {
  const upstream = companyProxies(env);
  const opened = new AsyncDisposableStack();

  /** undici loads at the first request, as most servers make none but to their models. */
  function through(make: (undici: typeof import("undici")) => Dispatcher): Fetch {
    let dispatcher: Dispatcher | undefined;
    // Node's own fetch is an older undici, which cannot use this one's dispatchers. The two differ only in their types.
    const send: typeof import("undici").fetch = async (input, init) => {
      const undici = await import("undici");
      dispatcher ??= opened.adopt(make(undici), (made) => made.destroy());
      return undici.fetch(input, { ...init, dispatcher });
    };
    return send as unknown as Fetch;
  }

  /** undici's own reading of the variables takes no proxy without a scheme, and no range in `NO_PROXY`. */
  function byTarget({ Agent, ProxyAgent }: typeof import("undici")): Dispatcher {
    const proxies = new Map<string, Dispatcher>();
    return new Agent(patient).compose((direct) => (request, handler) => {
      const url = new URL(request.origin ?? "");
      const uri = proxyFor(targetOf(url), url.protocol === "https:", upstream)?.href;
      if (!uri) return direct(request, handler);
      const proxy = proxies.get(uri) ?? opened.adopt(new ProxyAgent({ ...patient, uri }), (made) => made.destroy());
      proxies.set(uri, proxy);
      return proxy.dispatch(request, handler);
    });
  }

  return {
    fetch: through(byTarget),
    direct: through(({ Agent }) => new Agent(patient)),
    api: { fetch: opened.use(new ApiClient(upstream)).fetch, direct: opened.use(new ApiClient()).fetch },
    close: () => opened.disposeAsync(),
  };
}
