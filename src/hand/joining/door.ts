import { once } from "node:events";
import type { AddressInfo, Socket } from "node:net";
import { createServer, type Server } from "node:tls";
import { isPeer, tlsFloor } from "../../net/pinned.ts";
import { codeOf, messageOf, OperatorError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Hand } from "../hand.ts";
import { converse } from "../listen.ts";
import type { Identity } from "./identity.ts";

/** Where a joined hand is dialled. It reads nothing from whoever lacks its servers' key. */
export class Door {
  lostAfterMs: number = limits.handLostMs;
  readonly #server: Server;
  /** Servers' own connections, and not those that carry a port's bytes. */
  readonly #callers = new Set<Socket>();

  constructor(hand: Hand, identity: Identity) {
    const terms = { ...tlsFloor, requestCert: true, rejectUnauthorized: false, handshakeTimeout: limits.handDialMs };
    this.#server = createServer({ ...identity.credentials, ...terms, noDelay: true }, (socket) => {
      if (!isPeer(socket, identity.servers)) return void socket.destroy();
      const unwatch = this.#watch(socket);
      converse(hand, socket, ({ method }) => method === "forward" && unwatch());
    });
    this.#server.maxConnections = limits.handConnectionsMax;
    this.#server.on("tlsClientError", (_, socket) => socket.destroy());
  }

  get hasCallers(): boolean {
    return this.#callers.size > 0;
  }

  /** Returns the port. */
  async open(host: string, port: number): Promise<number> {
    await once(this.#server.listen(port, host), "listening").catch((error: unknown) => {
      throw new OperatorError(
        codeOf(error) === "EADDRINUSE"
          ? `Port ${port} of ${host} is in use: stop what has it, or choose another --port.`
          : `Cannot listen on port ${port} of ${host}: ${messageOf(error)}.`,
      );
    });
    return (this.#server.address() as AddressInfo).port;
  }

  /**
   * A server speaks at every beat. After a longer silence one of the two was frozen or cut off, and the server may have
   * given up on what it sent meanwhile. So none of that is carried out: a server that still wants it dials and asks again.
   */
  #watch(socket: Socket): () => void {
    let heardAt = Date.now();
    const hear = () => {
      const beatMs = this.lostAfterMs / limits.handBeatsMissed;
      if (Date.now() - heardAt > this.lostAfterMs - beatMs) socket.destroy();
      heardAt = Date.now();
    };
    const unwatch = () => {
      socket.off("data", hear).setTimeout(0).setKeepAlive(true, this.lostAfterMs);
      this.#callers.delete(socket);
    };
    this.#callers.add(socket);
    socket.on("data", hear).on("close", unwatch);
    socket.setTimeout(this.lostAfterMs, () => socket.destroy());
    return unwatch;
  }
}
