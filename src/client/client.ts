import { tenantHeader } from "../protocol/headers.ts";
import { limits } from "../protocol/limits.ts";
import type { Arguments, ItemOf, JsonPathOf, ListPath, Method, PathOf, ReplyOf } from "./contracts.ts";
import { refusal, unreachable } from "./errors.ts";
import { type FollowOptions, follow, type StreamEvent } from "./follow.ts";

export interface Connection {
  /** As in `http://127.0.0.1:7474`. */
  readonly url: string;
  readonly key?: string;
  /** Only the operator's key can act in a tenant other than its own. */
  readonly tenant?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

interface AnyRequest {
  readonly params?: Readonly<Record<string, string>>;
  readonly query?: object;
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
}

/** A client for every route of a Drover server, typed by the server's own route table. It runs in browsers too. */
export class DroverClient {
  readonly #connection: () => Connection | Promise<Connection>;

  /** A function is asked anew for each request. */
  constructor(connection: Connection | (() => Connection | Promise<Connection>)) {
    this.#connection = typeof connection === "function" ? connection : () => connection;
  }

  get<Path extends JsonPathOf<"GET">>(path: Path, ...[request]: Arguments<"GET", Path>): Promise<ReplyOf<"GET", Path>> {
    return this.#json("GET", path, request);
  }

  post<Path extends JsonPathOf<"POST">>(
    path: Path,
    ...[request]: Arguments<"POST", Path>
  ): Promise<ReplyOf<"POST", Path>> {
    return this.#json("POST", path, request);
  }

  put<Path extends JsonPathOf<"PUT">>(path: Path, ...[request]: Arguments<"PUT", Path>): Promise<ReplyOf<"PUT", Path>> {
    return this.#json("PUT", path, request);
  }

  delete<Path extends JsonPathOf<"DELETE">>(
    path: Path,
    ...[request]: Arguments<"DELETE", Path>
  ): Promise<ReplyOf<"DELETE", Path>> {
    return this.#json("DELETE", path, request);
  }

  /** For a reply that is not JSON, such as a download. */
  fetch<Verb extends Method, Path extends PathOf<Verb>>(method: Verb, path: Path, ...[request]: Arguments<Verb, Path>) {
    return this.#send(method, path, request, asItIs);
  }

  /** Every item of a listing, a page at a time. */
  async *list<Path extends ListPath>(path: Path, ...[given]: Arguments<"GET", Path>): AsyncGenerator<ItemOf<Path>> {
    const request: AnyRequest = given ?? {};
    for (let { query } = request; ; ) {
      const page = await this.#json<{ data: ItemOf<Path>[]; next_page: string | null }>("GET", path, {
        ...request,
        query,
      });
      yield* page.data;
      if (!page.next_page) return;
      query = { ...query, page: page.next_page };
    }
  }

  /** Resolves once a session's stream is open. If it breaks, it goes on from where it was: each event comes once. */
  follow(session: string, options: FollowOptions = {}): Promise<AsyncGenerator<StreamEvent>> {
    const { thread = "" } = options;
    const path = thread ? "/v1/sessions/:session/threads/:thread/stream" : "/v1/sessions/:session/events/stream";
    const request = {
      params: { session, thread },
      query: { event_deltas: options.previews },
      timeoutMs: limits.streamSilenceMs,
    };
    return follow(options, (after, signal) => {
      const headers: AnyRequest["headers"] = after === undefined ? {} : { "last-event-id": after };
      return this.#send("GET", path, { ...request, headers, signal }, asItIs);
    });
  }

  #json<Reply>(method: Method, path: string, request: AnyRequest | undefined): Promise<Reply> {
    return this.#send(method, path, request, (response) => response.json() as Promise<Reply>);
  }

  /** A reply that breaks off or comes too late while `take` reads it counts as none. */
  async #send<Reply>(
    method: Method,
    path: string,
    request: AnyRequest = {},
    take: (response: Response) => Promise<Reply>,
  ): Promise<Reply> {
    const connection = await this.#connection();
    const { body, signal, timeoutMs } = request;
    const url = urlOf(connection, path, request);
    const isRaw = body === undefined || [Blob, FormData, ReadableStream].some((type) => body instanceof type);
    const late = new AbortController();
    const fail = (error: unknown): never => {
      throw signal?.aborted ? error : unreachable(connection.url, late.signal.reason ?? error);
    };
    const init: RequestInit = {
      method,
      headers: { ...headersOf(connection), ...(!isRaw && { "content-type": "application/json" }), ...request.headers },
      body: isRaw ? (body as RequestInit["body"]) : JSON.stringify(body),
      signal: timeoutMs ? AbortSignal.any([late.signal, ...(signal ? [signal] : [])]) : signal,
      duplex: "half",
      // To be able to follow a redirect, fetch would keep all of an upload in memory.
      redirect: "error",
      window: null,
    };
    const timer = timeoutMs && setTimeout(() => late.abort(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
    try {
      const response = await fetch(url, init).catch(fail);
      if (response.ok) return await take(response).catch(fail);
      throw refusal(connection.url, response.status, await response.json().catch(() => undefined));
    } finally {
      clearTimeout(timer);
    }
  }
}

const asItIs = (response: Response) => Promise.resolve(response);

export function headersOf({ key, tenant, headers }: Connection): Record<string, string> {
  return { ...(key && { "x-api-key": key }), ...(tenant && { [tenantHeader]: tenant }), ...headers };
}

export function urlOf({ url }: Connection, path: string, { params, query = {} }: AnyRequest): string {
  const filled = path.replace(/:(\w+)/g, (_, name: string) => {
    const value = params?.[name];
    // Each of these would make it the path of another route.
    if (!value || value === "." || value === "..") throw new TypeError(`params.${name} cannot be "${value ?? ""}".`);
    return encodeURIComponent(value);
  });
  const pairs = Object.entries(query).flatMap(([name, value]: [string, unknown]): [string, string][] =>
    Array.isArray(value)
      ? value.map((item) => [`${name}[]`, String(item)])
      : [[name, typeof value === "string" ? value : JSON.stringify(value ?? undefined)]],
  );
  const search = new URLSearchParams(pairs.filter(([, value]) => value !== undefined)).toString();
  return url.replace(/\/+$/, "") + filled + (search && `?${search}`);
}
