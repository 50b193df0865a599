import type { Socket } from "node:net";
import type { Marks, Piece } from "./marks.ts";

const discardPauseMs = 10;

/** One command's use of a pipe. */
export interface Turn {
  /** Resolves after the command's last output: to its status, or to null if its waiter was killed. */
  readonly ended: Promise<number | null>;
  /** Resolves once nothing in the guest holds the pipe. */
  readonly closed: Promise<void>;
  /** What is written from now on belongs to no call. */
  detach(): void;
}

/** The hand's end of a relay, which copies one pipe of the guest. */
export class Output {
  readonly #socket: Socket;
  #take: (piece: Piece) => void = () => this.#discard();
  #dropped = false;

  constructor(socket: Socket, marks: Marks, endGuest: () => void) {
    this.#socket = socket;
    let held: Buffer = Buffer.alloc(0);
    socket.on("data", (chunk: Buffer) => {
      const { pieces, rest } = marks.split(held.length > 0 ? Buffer.concat([held, chunk]) : chunk);
      held = rest;
      for (const piece of pieces) this.#take(piece);
    });
    socket.on("close", () => {
      this.#take("closed");
      if (!this.#dropped) endGuest();
    });
  }

  begin(receive: (chunk: Buffer) => void): Turn {
    const ended = Promise.withResolvers<number | null>();
    const closed = Promise.withResolvers<void>();
    let attached = true;
    this.#take = (piece) => {
      if (Buffer.isBuffer(piece)) return attached ? receive(piece) : this.#discard();
      attached = false;
      ended.resolve(piece === "closed" ? null : piece.status);
      if (piece === "closed") closed.resolve();
    };
    return { ended: ended.promise, closed: closed.promise, detach: () => (attached = false) };
  }

  /** The relay ends at its next write, and whatever holds the pipe then gets SIGPIPE. */
  drop(): void {
    this.#dropped = true;
    this.#socket.destroy();
  }

  /** Slowly, or `yes &` would keep the hand busy for good. */
  #discard(): void {
    if (this.#socket.isPaused()) return;
    this.#socket.pause();
    setTimeout(() => this.#socket.resume(), discardPauseMs).unref();
  }
}
