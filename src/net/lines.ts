import type { Socket } from "node:net";
import split from "split2";
import { limits } from "../protocol/limits.ts";

/** One JSON value a line. A line that is too long, is not JSON, or makes `receive` throw ends the connection. */
export function receiveLines(socket: Socket, receive: (message: unknown) => void): void {
  const drop = () => void socket.destroy();
  const lines = split(
    (line) => {
      receive(JSON.parse(line));
    },
    { maxLength: limits.handMessageBytesMax },
  );
  socket.on("error", drop).pipe(lines).on("error", drop).resume();
}

export function sendLine(socket: Socket, message: unknown): void {
  if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
}
