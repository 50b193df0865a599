import type { IncomingMessage } from "node:http";
import { Refused } from "../../net/guard.ts";
import { limits } from "../../protocol/limits.ts";
import type { Border } from "./passage.ts";

/** A request's body, whose start can be read, and replaced, before any of it is sent. */
export class Body implements AsyncIterable<Buffer>, Disposable {
  readonly exists: boolean;
  readonly #incoming: IncomingMessage;
  readonly #buffers: Border["buffers"];
  readonly #rest: AsyncIterator<Buffer>;
  #start: Buffer[] = [];
  #readBytes = 0;
  #grownBytes = 0;

  constructor(incoming: IncomingMessage, buffers: Border["buffers"]) {
    const { headers } = incoming;
    this.exists = "transfer-encoding" in headers || Number(headers["content-length"]) > 0;
    this.#incoming = incoming;
    this.#buffers = buffers;
    this.#rest = incoming.iterator({ destroyOnReturn: false }) as AsyncIterator<Buffer>;
  }

  /** The headers that say where it ends. */
  get framing(): Record<string, string> {
    const { "content-length": length } = this.#incoming.headers;
    if (length) return { "content-length": `${Number(length) + this.#grownBytes}` };
    return this.exists ? { "transfer-encoding": "chunked" } : {};
  }

  /** At least this much of its start, or else all of it. */
  async read(bytes: number): Promise<Buffer> {
    while (this.#readBytes < bytes) {
      const next = await this.#rest.next();
      if (next.done) break;
      this.#start.push(next.value);
      this.#readBytes += next.value.length;
      this.#buffers.readAheadBytes += next.value.length;
      if (this.#buffers.readAheadBytes > limits.readAheadBytesMax)
        throw new Refused("too many large requests are under way at once");
    }
    const start = Buffer.concat(this.#start);
    this.#start = [start];
    return start;
  }

  /** In place of what `read` last returned. */
  replace(start: Buffer): void {
    this.#grownBytes = start.length - this.#readBytes;
    this.#start = [start];
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Buffer> {
    yield* this.#start.splice(0);
    yield* { [Symbol.asyncIterator]: () => this.#rest };
  }

  /** What is left is thrown away, as many clients read no reply until they have sent it all. */
  [Symbol.dispose](): void {
    this.#buffers.readAheadBytes -= this.#readBytes;
    const drain = () => this.#incoming.resume();
    this.#rest.return?.().then(drain, drain);
  }
}
