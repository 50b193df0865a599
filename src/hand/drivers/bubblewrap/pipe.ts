import { constants, openSync, readSync } from "node:fs";
import { Socket } from "node:net";

// The most that an unprivileged process can make a pipe hold.
const pipeBytesMax = 1024 * 1024;
const discardPauseMs = 10;
const scratch = Buffer.allocUnsafe(64 * 1024);

/** The hand's end of a named pipe. Commands get real pipes because `> /dev/stdout` fails on a socket and erases a file. */
export class Pipe {
  /** Resolves when the last writer has gone, or the pipe is closed. */
  readonly closed: Promise<void>;
  readonly #fd: number;
  readonly #socket: Socket;
  #receive: ((chunk: Buffer) => void) | undefined;

  constructor(path: string, receive: (chunk: Buffer) => void) {
    this.#receive = receive;
    this.#fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    this.#socket = new Socket({ fd: this.#fd, readable: true, writable: false });
    this.closed = new Promise((resolve) => {
      for (const event of ["end", "error", "close"]) this.#socket.on(event, () => resolve());
    });
    this.#socket.on("data", (chunk: Buffer) => (this.#receive ? this.#receive(chunk) : this.#discard()));
  }

  /**
   * Delivers what has been written so far, and nothing after. Returns whether a writer remains: it is then kept
   * from blocking or dying of a broken pipe, but what it writes belongs to no call.
   */
  detach(): boolean {
    const lingers = !this.#socket.destroyed && !this.#drain();
    this.#receive = undefined;
    if (!lingers) this.close();
    return lingers;
  }

  close(): void {
    this.#socket.destroy();
  }

  /** Returns whether it reached the end. */
  #drain(): boolean {
    try {
      for (let total = 0; total <= pipeBytesMax; ) {
        const length = readSync(this.#fd, scratch);
        if (length === 0) return true;
        this.#receive?.(Buffer.from(scratch.subarray(0, length)));
        total += length;
      }
    } catch {
      // EAGAIN: the pipe is empty, and someone still holds it.
    }
    return false;
  }

  /** Slowly, or `yes &` would keep the hand busy for good. */
  #discard(): void {
    this.#socket.pause();
    setTimeout(() => this.#socket.resume(), discardPauseMs).unref();
  }
}
