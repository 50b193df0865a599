import { randomBytes } from "node:crypto";

/**
 * One stream carries the output of one command after another, so marks divide it. No command writes them: the waiter adds
 * the exit status once the process has ended, and the relay adds `closed` once nothing holds the pipe. A guest that forges
 * one only cuts its own output short.
 */
export type Piece = Buffer | { readonly status: number } | "closed";

const closedCode = "---";

export class Marks {
  readonly #token = randomBytes(12).toString("hex");
  /** Not text, so that no listing of processes, which shows `format`, can hold it. */
  readonly #prefix = Buffer.from(`\0\xff${this.#token}`, "latin1");
  /** For printf, with the exit status. */
  readonly format = `\\0\\377${this.#token}%03d`;
  readonly closed = Buffer.concat([this.#prefix, Buffer.from(closedCode)]);

  /** `rest` may be the start of a mark, and is shorter than one. It goes before the bytes that come next. */
  split(bytes: Buffer): { pieces: Piece[]; rest: Buffer } {
    const pieces: Piece[] = [];
    for (let from = 0; ; ) {
      const found = bytes.indexOf(this.#prefix, from);
      const at = found >= 0 ? found : this.#unfinished(bytes, from);
      if (at > from) pieces.push(bytes.subarray(from, at));
      from = at + this.closed.length;
      if (from > bytes.length) return { pieces, rest: bytes.subarray(at) };
      const code = bytes.toString("latin1", at + this.#prefix.length, from);
      pieces.push(/^\d+$/.test(code) ? { status: Number(code) } : "closed");
    }
  }

  /** Where the bytes end with a part of the prefix, or else their length. Only the prefix's first byte is a NUL. */
  #unfinished(bytes: Buffer, from: number): number {
    const at = bytes.lastIndexOf(0);
    return at >= from && bytes.subarray(at).equals(this.#prefix.subarray(0, bytes.length - at)) ? at : bytes.length;
  }
}
