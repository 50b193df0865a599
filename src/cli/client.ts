import type { Socket } from "node:net";
import { json } from "node:stream/consumers";
import { type Connection, DroverClient, headersOf, urlOf } from "../client/client.ts";
import type { BodyOf } from "../client/contracts.ts";
import { type DroverError, refusal, unreachable } from "../client/errors.ts";
import { type FollowOptions, patiently } from "../client/follow.ts";
import type { AcceptedEvent } from "../protocol/events.ts";
import { forwardProtocol } from "../protocol/headers.ts";

type Sent = BodyOf<"POST", "/v1/sessions/:session/events">["events"][number];
type Locate = () => Connection | Promise<Connection>;

/** The typed client, with what only the command line needs. */
export class Client extends DroverClient implements AsyncDisposable {
  readonly locate: Locate;
  readonly #local: AsyncDisposable | undefined;

  /**
   * `local` is for the server of a data folder, which has a new key after each restart and so is located anew for
   * each request. Disposing of it stops any server that was started for this client.
   */
  constructor(locate: Locate, local?: AsyncDisposable) {
    super(locate);
    this.locate = locate;
    this.#local = local;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#local?.[Symbol.asyncDispose]();
  }

  /** A local server that has restarted may listen before its new key has been read. */
  readonly #waitsOut = (error: DroverError) => error.isUnreachable || (!!this.#local && error.status === 401);

  /** Waits for a server that is restarting. The request must be safe to repeat. */
  patiently<Reply>(request: () => Promise<Reply>): Promise<Reply> {
    return patiently(request, { waitsOut: this.#waitsOut });
  }

  /**
   * For the server of a data folder, which may be another command's and end with it at any moment. The request is made
   * again, with `headers` that have it take effect once.
   */
  once<Reply>(request: (headers: Record<string, string>) => Promise<Reply>): Promise<Reply> {
    const headers = { "idempotency-key": crypto.randomUUID() };
    return this.#local ? this.patiently(() => request(headers)) : request(headers);
  }

  override follow(session: string, options: FollowOptions = {}) {
    return super.follow(session, { waitsOut: this.#waitsOut, ...options });
  }

  /** Resolves to the event as it was accepted. */
  async send(session: string, event: Sent, headers?: Record<string, string>): Promise<AcceptedEvent | undefined> {
    const { data } = await this.post("/v1/sessions/:session/events", {
      params: { session },
      body: { events: [event] },
      headers,
    });
    return data[0];
  }

  /** A connection to a port inside a session's sandbox. */
  async upgrade(session: string, port: number, sandbox?: string): Promise<Socket> {
    const connection = await this.locate();
    const request = { params: { session, port: `${port}` }, query: { sandbox } };
    const url = urlOf(connection, "/drover/v1/sessions/:session/ports/:port", request);
    const { get } = url.startsWith("https:") ? await import("node:https") : await import("node:http");
    const headers = { connection: "Upgrade", upgrade: forwardProtocol, ...headersOf(connection) };
    return new Promise((resolve, reject) => {
      get(url, { headers, agent: false })
        .on("upgrade", (_, socket, early) => {
          if (early.length > 0) socket.unshift(early);
          resolve(socket);
        })
        .on("response", (reply) => {
          const refuse = (body?: unknown) => reject(refusal(connection.url, reply.statusCode ?? 0, body));
          json(reply).then(refuse, () => refuse());
        })
        .on("error", (error) => reject(unreachable(connection.url, error)));
    });
  }
}
