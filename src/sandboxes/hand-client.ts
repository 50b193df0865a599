import type { Socket } from "node:net";
import { type HandMethod, type HandRequest, type HandResults, handProtocol } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import { HandConnection, HandLost } from "./connection.ts";

/** The server's side of a hand. */
export interface HandClient {
  /** The id of the journal that a call made now would be recorded in. */
  journal(): Promise<string>;
  request<Method extends HandMethod>(
    request: HandRequest & { method: Method },
    signal?: AbortSignal,
  ): Promise<HandResults[Method]>;
}

interface Link {
  readonly connection: HandConnection;
  readonly journal: string;
}

/** Keeps one connection to a hand, and makes another when it breaks. */
export class ReconnectingHand implements HandClient {
  readonly #dial: () => Promise<Socket>;
  #link: Promise<Link> | undefined;
  #closed = false;

  constructor(dial: () => Promise<Socket>) {
    this.#dial = dial;
  }

  async journal(): Promise<string> {
    return (await this.#connect()).journal;
  }

  async request<Method extends HandMethod>(request: HandRequest & { method: Method }, signal?: AbortSignal) {
    // The hand has its own deadline for each command. This one is for a hand that has frozen.
    const timeoutMs = limits.commandMs + (request.method === "execute" ? limits.commandMsMax : 0);
    for (let attempt = 1; ; attempt++) {
      try {
        return await (await this.#connect()).connection.request<Method>(request, { timeoutMs, signal });
      } catch (error) {
        // Asking twice is safe, as the hand knows a call by its id. Only a chunk of an import would count twice.
        if (!(error instanceof HandLost) || request.method === "import" || attempt === limits.handAttempts) throw error;
      }
    }
  }

  /** Tells the hand that no server is coming back, so that it exits as soon as its commands have ended. */
  async close(): Promise<void> {
    this.#closed = true;
    const link = await this.#link?.catch(() => undefined);
    await link?.connection.request({ method: "goodbye" }, { timeoutMs: limits.killGraceMs }).catch(() => {});
    link?.connection.close();
  }

  #connect(): Promise<Link> {
    if (this.#closed) return Promise.reject(new Error("the server is stopping"));
    this.#link ??= this.#open();
    return this.#link;
  }

  async #open(): Promise<Link> {
    let connection: HandConnection | undefined;
    try {
      connection = new HandConnection(await this.#dial());
      const hello = await connection.request(
        { method: "hello", protocol: handProtocol },
        { timeoutMs: limits.handStartMs },
      );
      if (hello.protocol !== handProtocol) {
        throw new Error(
          `the running hand (process ${hello.pid}) speaks protocol ${hello.protocol}, not ${handProtocol}`,
        );
      }
      void connection.closed.then(() => (this.#link = undefined));
      return { connection, journal: hello.journal };
    } catch (error) {
      connection?.close();
      this.#link = undefined;
      throw error;
    }
  }
}
