import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { z } from "zod";
import { receiveLines, sendLine } from "../net/lines.ts";
import { splice } from "../net/splice.ts";
import { describeProblem, messageOf } from "../protocol/errors.ts";
import { type HandReply, type HandRequest, handRequest, NotOpen } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import type { Hand } from "./hand.ts";

const numbered = z.object({ n: z.int() });

/** Answers the requests that come on one connection. `heard` is told of each first. */
export function converse(hand: Hand, socket: Socket, heard: (request: HandRequest) => void): void {
  const stopReading = receiveLines(socket, (message) => {
    if (socket.destroyed) return;
    const { n } = numbered.parse(message);
    const reply = (body: HandReply) => sendLine(socket, body);
    const request = handRequest.safeParse(message);
    if (!request.success) return reply({ n, error: describeProblem(request.error, "request") });
    heard(request.data);
    const refuse = (error: unknown) =>
      reply({ n, error: messageOf(error), ...(error instanceof NotOpen && { not_open: true }) });
    if (request.data.method !== "forward")
      return void hand.answer(request.data).then((result) => reply({ n, result }), refuse);
    hand.forward(request.data).then((inner) => {
      if (socket.destroyed) return void inner.destroy();
      stopReading();
      reply({ n, result: null });
      splice(socket, inner);
    }, refuse);
  });
}

/**
 * Serves a hand on a unix socket for as long as it is of use, and then resolves. With no server left it finishes its
 * running commands first. After a crash it also waits a while, so that a restart finds the sandboxes as they were.
 */
export async function serveHand(hand: Hand, socketPath: string): Promise<void> {
  const server = createServer();
  const connections = new Set<Socket>();
  let departures = 0;
  const leaveAfter = (graceMs: number) => {
    const departure = ++departures;
    const leave = () => departure === departures && connections.size === 0 && server.close();
    setTimeout(() => void hand.settled().then(leave), graceMs).unref();
  };

  server.on("connection", (socket) => {
    let saidGoodbye = false;
    connections.add(socket);
    socket.on("close", () => {
      if (connections.delete(socket)) leaveAfter(saidGoodbye ? 0 : limits.handGraceMs);
    });
    converse(hand, socket, ({ method }) => {
      saidGoodbye = method === "goodbye";
      // It is no server's own connection, so the hand does not stay for it.
      if (method === "forward") connections.delete(socket);
    });
  });

  server.listen(socketPath);
  leaveAfter(limits.handGraceMs);
  await once(server, "close");
}
