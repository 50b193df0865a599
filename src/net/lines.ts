import { once } from "node:events";
import type { Socket } from "node:net";
import { limits } from "../protocol/limits.ts";

/**
 * One JSON value a line. A line that is too long, is not JSON, or makes `receive` throw ends the connection.
 * Returns what stops the reading, for a connection that goes on with other bytes once the peer has been told.
 */
export function receiveLines(socket: Socket, receive: (message: unknown) => void): () => void {
  // Each chunk is searched once. Line splitters search all that they hold again, which takes half a second for 5 MB.
  const pieces: Buffer[] = [];
  let bytes = 0;
  const hold = (piece: Buffer) => {
    bytes += piece.length;
    if (bytes > limits.handMessageBytesMax) throw new Error("the line is too long");
    pieces.push(piece);
  };
  const drop = () => void socket.destroy();
  const read = (chunk: Buffer) => {
    try {
      let start = 0;
      for (let end; (end = chunk.indexOf("\n", start)) >= 0; start = end + 1) {
        hold(chunk.subarray(start, end));
        bytes = 0;
        receive(JSON.parse(Buffer.concat(pieces.splice(0)).toString()));
      }
      if (start < chunk.length) hold(chunk.subarray(start));
    } catch {
      drop();
    }
  };
  socket.on("error", drop).on("data", read).resume();
  return () => void socket.off("data", read).pause();
}

export function sendLine(socket: Socket, message: unknown): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}

/** Reads one short line, and leaves what follows it in the socket. */
export async function receiveLine(socket: Socket, signal: AbortSignal): Promise<unknown> {
  const closed = new AbortController();
  socket.once("close", () => closed.abort());
  const pieces: Buffer[] = [];
  for (let bytes = 0; bytes <= limits.handMessageBytesMax; ) {
    const chunk = socket.read() as Buffer | null;
    if (!chunk) {
      await once(socket, "readable", { signal: AbortSignal.any([signal, closed.signal]) });
      continue;
    }
    const end = chunk.indexOf("\n") + 1;
    bytes += chunk.length;
    pieces.push(end > 0 ? chunk.subarray(0, end) : chunk);
    if (end === 0) continue;
    if (end < chunk.length) socket.unshift(chunk.subarray(end));
    return JSON.parse(Buffer.concat(pieces).toString());
  }
  throw new Error("the line is too long");
}
