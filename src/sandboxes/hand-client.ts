import type { Socket } from "node:net";
import { receiveLine, sendLine } from "../net/lines.ts";
import {
  type HandInfo,
  type HandMethod,
  type HandReply,
  type HandRequest,
  type HandResults,
  handProtocol,
} from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import { HandConnection, HandLost, refusalOf } from "./connection.ts";

/** The server's side of a hand. */
export interface HandClient {
  /** What it said of itself when it was last greeted. */
  info(): Promise<HandInfo>;
  /** A connection of its own, to a port inside a sandbox. */
  forward(sandbox: SandboxRef, port: number): Promise<Socket>;
  request<Method extends HandMethod>(
    request: HandRequest & { method: Method },
    signal?: AbortSignal,
  ): Promise<HandResults[Method]>;
}

interface Link {
  readonly connection: HandConnection;
  readonly info: HandInfo;
}

/** Keeps one connection to a hand, and makes another when it breaks. */
export class ReconnectingHand implements HandClient {
  readonly #dial: () => Promise<Socket>;
  #link: Promise<Link> | undefined;
  #closed = false;

  constructor(dial: () => Promise<Socket>) {
    this.#dial = dial;
  }

  async info(): Promise<HandInfo> {
    return (await this.#connect()).info;
  }

  async forward(sandbox: SandboxRef, port: number): Promise<Socket> {
    await this.#connect();
    return forwardOver(await this.#dial(), sandbox, port);
  }

  request<Method extends HandMethod>(request: HandRequest & { method: Method }, signal?: AbortSignal) {
    return askPatiently<Method>(async () => (await this.#connect()).connection, request, signal);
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
    try {
      const link = await greet(await this.#dial(), limits.handStartMs);
      void link.connection.closed.then(() => (this.#link = undefined));
      return link;
    } catch (error) {
      this.#link = undefined;
      throw error;
    }
  }
}

/** Makes a socket a connection to a hand that speaks our protocol, or closes it. */
export async function greet(socket: Socket, timeoutMs: number): Promise<Link> {
  const connection = new HandConnection(socket);
  try {
    const info = await connection.request({ method: "hello", protocol: handProtocol }, { timeoutMs });
    if (info.protocol !== handProtocol)
      throw new Error(`the running hand (process ${info.pid}) speaks protocol ${info.protocol}, not ${handProtocol}`);
    return { connection, info };
  } catch (error) {
    connection.close();
    throw error;
  }
}

/** Asks again if the connection breaks. */
export async function askPatiently<Method extends HandMethod>(
  connect: () => Promise<HandConnection>,
  request: HandRequest & { method: Method },
  signal?: AbortSignal,
): Promise<HandResults[Method]> {
  // The hand has its own deadline for each command. This one is for a hand that has frozen.
  const awaitsCall = request.method === "execute" || request.method === "attach";
  const timeoutMs = limits.commandMs + (awaitsCall ? limits.commandMsMax : 0);
  for (let attempt = 1; ; attempt++) {
    try {
      return await (await connect()).request<Method>(request, { timeoutMs, signal });
    } catch (error) {
      // Asking twice is safe, as the hand knows a call by its id. Only an import's archive dies with the hand.
      if (!(error instanceof HandLost) || request.method === "import" || attempt === limits.handAttempts) throw error;
    }
  }
}

/** Gives a new socket over to a port's bytes, or closes it. */
export async function forwardOver(socket: Socket, sandbox: SandboxRef, port: number): Promise<Socket> {
  try {
    sendLine(socket, { n: 1, method: "forward", sandbox, port });
    const reply = (await receiveLine(socket, timeoutSignal(limits.commandMs))) as HandReply;
    if ("error" in reply) throw refusalOf(reply);
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
