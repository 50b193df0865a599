import type { Socket } from "node:net";
import { receiveLines, sendLine } from "../net/lines.ts";
import { type HandMethod, type HandReply, type HandRequest, type HandResults, NotOpen } from "../protocol/hand.ts";

/** The connection broke, so the request may or may not have arrived. */
export class HandLost extends Error {}

/** The hand answered, and said no. */
export class HandRefusal extends Error {}

export function refusalOf(reply: Extract<HandReply, { error: string }>): Error {
  return reply.not_open ? new NotOpen() : new HandRefusal(reply.error);
}

const broke = () => new HandLost("the connection to the hand broke");

type Settle = (reply: HandReply | Error) => void;

/** Pairs requests with replies on one socket. */
export class HandConnection {
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #pending = new Map<number, Settle>();
  #count = 0;

  constructor(socket: Socket) {
    this.#socket = socket;
    receiveLines(socket, (message) => {
      const reply = message as HandReply;
      this.#pending.get(reply.n)?.(reply);
    });
    this.closed = new Promise((resolve) =>
      socket.on("close", () => {
        resolve();
        for (const settle of this.#pending.values()) settle(broke());
      }),
    );
  }

  get bytesRead(): number {
    return this.#socket.bytesRead;
  }

  get isClosed(): boolean {
    return this.#socket.destroyed;
  }

  request<Method extends HandMethod>(
    request: HandRequest & { method: Method },
    { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
  ): Promise<HandResults[Method]> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      // Not before it has closed: until then, whoever asks again would be given this same connection.
      if (this.#socket.destroyed) return void this.closed.then(() => reject(broke()));
      const n = ++this.#count;
      const giveUp = () => settle(new Error("the hand did not answer in time"));
      const timer = setTimeout(giveUp, timeoutMs);
      const settle: Settle = (reply) => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", giveUp);
        this.#pending.delete(n);
        if (reply instanceof Error) reject(reply);
        else if ("error" in reply) reject(refusalOf(reply));
        else resolve(reply.result as HandResults[Method]);
      };
      signal?.addEventListener("abort", giveUp);
      this.#pending.set(n, settle);
      sendLine(this.#socket, { n, ...request });
    });
  }

  close(): void {
    this.#socket.destroy();
  }
}
