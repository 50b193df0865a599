import { ApiError, invalid } from "../../protocol/errors.ts";

export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export const cutShort = () => invalid("The archive is cut short.");

/** Passes bytes on, up to a limit. */
export async function* atMost(bytesMax: number, input: Bytes): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of input) {
    bytes += chunk.length;
    if (bytes > bytesMax) throw new ApiError(413, `The archive is over the limit of ${bytesMax} bytes.`);
    yield chunk;
  }
}

/** A stream that can be looked at before it is read. */
export class ByteReader implements AsyncDisposable {
  readonly #input: AsyncGenerator<Uint8Array>;
  #held: Buffer = Buffer.alloc(0);

  constructor(input: Bytes) {
    this.#input = atMost(Infinity, input);
  }

  /** Gives fewer bytes only at the end. */
  async peek(length: number): Promise<Buffer> {
    while (this.#held.length < length) {
      const { done, value } = await this.#input.next();
      if (done) break;
      this.#held = Buffer.concat([this.#held, value]);
    }
    return this.#held.subarray(0, length);
  }

  /** Without a length, all that is left. */
  async *take(length = Infinity): AsyncGenerator<Buffer> {
    for (let left = length; left > 0; ) {
      if ((await this.peek(1)).length === 0) {
        if (left === Infinity) return;
        throw cutShort();
      }
      const piece = this.#held.subarray(0, left);
      this.#held = this.#held.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#input.return(undefined);
  }
}
