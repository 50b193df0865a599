import { once } from "node:events";
import { createServer, type IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { codeOf, messageOf, OperatorError } from "../protocol/errors.ts";
import { forwardProtocol } from "../protocol/headers.ts";
import { limits } from "../protocol/limits.ts";

export interface Listener {
  readonly url: string;
  /** Takes no more connections, and gives the requests under way a while to finish. */
  drain(): Promise<void>;
}

export async function listen(
  handle: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
  { host, port }: { host: string; port: number },
): Promise<Listener> {
  let requests = 0;
  // Node's own idea of idle leaves out connections that have not yet sent anything.
  const closeIfDrained = () => requests === 0 && !http.listening && http.closeAllConnections();
  const shouldUpgradeCallback = ({ headers }: IncomingMessage) => headers.upgrade === forwardProtocol;
  const deadlines = {
    keepAliveTimeout: limits.keepAliveMs,
    headersTimeout: limits.headersMs,
    requestTimeout: limits.requestMs,
  };
  const http = createServer({ ...deadlines, shouldUpgradeCallback }, (request, response) => {
    requests++;
    response.on("close", () => {
      requests--;
      closeIfDrained();
    });
    void handle(request, response);
  });
  // An upgrade is a request like any other, whose route may take over the socket.
  http.on("upgrade", (request: IncomingMessage, socket: Socket, early: Buffer) => {
    if (early.length > 0) socket.unshift(early);
    const response = new ServerResponse(request);
    response.assignSocket(socket.on("error", () => {}));
    response.shouldKeepAlive = false;
    response.on("finish", () => socket.destroySoon());
    http.emit("request", request, response);
  });

  try {
    await once(http.listen({ host, port, backlog: limits.connectionBacklog }), "listening");
  } catch (error) {
    const isTaken = codeOf(error) === "EADDRINUSE";
    const cause = isTaken
      ? "the port is already in use, so stop what holds it or choose another --port"
      : messageOf(error);
    throw new OperatorError(`Cannot listen on ${host}:${port}: ${cause}.`);
  }

  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${(http.address() as AddressInfo).port}`,
    async drain() {
      const closed = once(http.close(), "close");
      const deadline = setTimeout(() => http.closeAllConnections(), limits.shutdownMs);
      closeIfDrained();
      await closed;
      clearTimeout(deadline);
    },
  };
}
