import { setTimeout } from "node:timers/promises";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Preview, SessionEvent } from "../protocol/events.ts";
import { limits } from "../protocol/limits.ts";

export type StreamEvent = SessionEvent | Preview;

type Address = { url: string; key: string };
type Locate = () => Address | Promise<Address>;

/** How a restart can look: nothing listens, or the new server listens before its new key has been read. */
class MaybeRestarting extends OperatorError {}

/** The CLI's way to a server: the same API as any other client's. */
export class Client {
  readonly #locate: Locate;

  /** The address is looked up for each request, as a local server that restarts has a new key. */
  constructor(locate: Locate) {
    this.#locate = locate;
  }

  async request(
    method: string,
    path: string,
    init: Pick<RequestInit, "body"> & { headers?: Record<string, string> } = {},
  ): Promise<Response> {
    const { url, key } = await this.#locate();
    const headers = { ...init.headers, "x-api-key": key };
    // To be able to follow a redirect, fetch would keep all of an upload in memory.
    const options = { ...init, method, headers, duplex: "half", redirect: "error", window: null } as const;
    const response = await fetch(url.replace(/\/+$/, "") + path, options).catch((error: Error) => {
      throw new MaybeRestarting(`Cannot reach Drover at ${url}: ${messageOf(error.cause ?? error)}.`);
    });
    if (response.ok) return response;
    const reply = (await response.json().catch(() => undefined)) as { error?: { message?: string } } | undefined;
    const message = reply?.error?.message ?? `${url} answered ${response.status}.`;
    throw response.status === 401 ? new MaybeRestarting(message) : new OperatorError(message);
  }

  /** Waits for a server that is restarting. */
  get(path: string): Promise<Response> {
    return persist(() => this.request("GET", path));
  }

  async post<Reply>(path: string, body: object): Promise<Reply> {
    const init = { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    return (await (await this.request("POST", path, init)).json()) as Reply;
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
