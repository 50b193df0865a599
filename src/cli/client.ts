import type { Socket } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Preview, SessionEvent } from "../protocol/events.ts";
import { limits } from "../protocol/limits.ts";

export type StreamEvent = SessionEvent | Preview;

/** Only the operator's key can act in a tenant other than its own. */
type Address = { url: string; key: string; tenant?: string };
type Locate = () => Address | Promise<Address>;

/** How a restart can look: nothing listens, or the new server listens before its new key has been read. */
class MaybeRestarting extends OperatorError {}

/** The CLI's way to a server: the same API as any other client's. */
export class Client implements AsyncDisposable {
  readonly #locate: Locate;
  readonly #started: AsyncDisposable | undefined;

  /** The address is looked up for each request, as a local server that restarts has a new key. */
  constructor(locate: Locate, started?: AsyncDisposable) {
    this.#locate = locate;
    this.#started = started;
  }

  /** Stops any server that was started for this client. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.#started?.[Symbol.asyncDispose]();
  }

  async request(
    method: string,
    path: string,
    init: Pick<RequestInit, "body"> & { headers?: Record<string, string> } = {},
  ): Promise<Response> {
    const { url, ...credentials } = await this.#locate();
    const headers = { ...init.headers, ...headersOf(credentials) };
    // To be able to follow a redirect, fetch would keep all of an upload in memory.
    const options = { ...init, method, headers, duplex: "half", redirect: "error", window: null } as const;
    const response = await fetch(url.replace(/\/+$/, "") + path, options).catch((error: Error) => {
      throw new MaybeRestarting(`Cannot reach Drover at ${url}: ${messageOf(error.cause ?? error)}.`);
    });
    if (response.ok) return response;
    throw await failureOf(response.json(), url, response.status);
  }

  /** Waits for a server that is restarting. */
  get(path: string): Promise<Response> {
    return persist(() => this.request("GET", path));
  }

  async post<Reply>(path: string, body: object): Promise<Reply> {
    const init = { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    return (await (await this.request("POST", path, init)).json()) as Reply;
  }

  /** Every item of a listing. */
  async *list<Item>(path: string, query: Record<string, string> = {}): AsyncGenerator<Item> {
    for (let page: string | null = ""; page !== null; ) {
      const parameters = new URLSearchParams({ ...query, limit: `${limits.pageSizeMax}`, page });
      const response = await this.request("GET", `${path}?${parameters.toString()}`);
      const { data, next_page } = (await response.json()) as { data: Item[]; next_page: string | null };
      yield* data;
      page = next_page;
    }
  }

  /** A connection that the server has switched to another protocol. */
  async upgrade(path: string, protocol: string): Promise<Socket> {
    const { url, ...credentials } = await this.#locate();
    const { get } = url.startsWith("https:") ? await import("node:https") : await import("node:http");
    const headers = { connection: "Upgrade", upgrade: protocol, ...headersOf(credentials) };
    return new Promise((resolve, reject) => {
      get(url.replace(/\/+$/, "") + path, { headers, agent: false })
        .on("upgrade", (_, socket, early) => {
          if (early.length > 0) socket.unshift(early);
          resolve(socket);
        })
        .on("response", (reply) => void failureOf(json(reply), url, reply.statusCode).then(reject))
        .on("error", (error) => reject(new OperatorError(`Cannot reach Drover at ${url}: ${error.message}.`)));
    });
  }

  /** Opens a session's stream. It goes on from where it was if the server restarts. */
  async follow(sessionId: string): Promise<AsyncGenerator<StreamEvent>> {
    const path = `/v1/sessions/${sessionId}/events/stream?event_deltas[]=agent.message`;
    const open = (after?: string) => this.request("GET", path, { headers: after ? { "last-event-id": after } : {} });
    const first = await open();

    async function* events(): AsyncGenerator<StreamEvent> {
      let lastId: string | undefined;
      for (let response = first; ; response = await persist(() => open(lastId))) {
        try {
          const messages = response.body
            ?.pipeThrough(new TextDecoderStream())
            .pipeThrough(new EventSourceParserStream());
          for await (const { id, data } of messages ?? []) {
            lastId = id ?? lastId;
            yield JSON.parse(data) as StreamEvent;
          }
        } catch (error) {
          // How fetch says that the connection broke.
          if (!(error instanceof TypeError)) throw error;
        }
        if (!lastId) throw new OperatorError(`The server went away. Session ${sessionId} goes on when it is back.`);
      }
    }
    return events();
  }
}

function headersOf({ key, tenant }: Omit<Address, "url">): Record<string, string> {
  return { "x-api-key": key, ...(tenant && { "anthropic-workspace-id": tenant }) };
}

async function failureOf(body: Promise<unknown>, url: string, status: number | undefined): Promise<OperatorError> {
  const reply = (await body.catch(() => undefined)) as { error?: { message?: string } } | undefined;
  const message = reply?.error?.message ?? `${url} answered ${status}.`;
  return status === 401 ? new MaybeRestarting(message) : new OperatorError(message);
}

async function persist(open: () => Promise<Response>): Promise<Response> {
  for (const deadline = Date.now() + limits.reconnectMs; ; ) {
    try {
      return await open();
    } catch (error) {
      if (!(error instanceof MaybeRestarting) || Date.now() > deadline) throw error;
    }
    await setTimeout(250);
  }
}
