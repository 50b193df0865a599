import { once } from "node:events";
import type { Socket } from "node:net";
import split from "split2";
import { limits } from "../protocol/limits.ts";

/**
 * One JSON value a line. A line that is too long, is not JSON, or makes `receive` throw ends the connection.
 * Returns what stops the reading, for a connection that goes on with other bytes once the peer has been told.
 */
export function receiveLines(socket: Socket, receive: (message: unknown) => void): () => void {
  const drop = () => void socket.destroy();
  const lines = split(
    (line) => {
      receive(JSON.parse(line));
    },
    { maxLength: limits.handMessageBytesMax },
  );
  socket.on("error", drop).pipe(lines).on("error", drop).resume();
  return () => void socket.unpipe(lines);
}

export function sendLine(socket: Socket, message: unknown): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}

/** Reads one short line, and leaves what follows it in the socket. */
export async function receiveLine(socket: Socket, signal: AbortSignal): Promise<unknown> {
  const closed = new AbortController();
  socket.once("close", () => closed.abort());
  let bytes = Buffer.alloc(0);
  while (!bytes.includes("\n")) {
    const chunk = socket.read() as Buffer | null;
    if (chunk) bytes = Buffer.concat([bytes, chunk]);
    else await once(socket, "readable", { signal: AbortSignal.any([signal, closed.signal]) });
  }
  const end = bytes.indexOf("\n") + 1;
  if (end < bytes.length) socket.unshift(bytes.subarray(end));
  return JSON.parse(bytes.toString("utf8", 0, end));
}
