import { StringDecoder } from "node:string_decoder";

/** Keeps the start and the end of a stream of any length, in bounded memory. */
export class Capture {
  #total = 0;
  readonly #bytesMax: number;
  readonly #head: Buffer[] = [];
  #tail = Buffer.alloc(0);

  constructor(bytesMax: number) {
    this.#bytesMax = bytesMax;
  }

  get total(): number {
    return this.#total;
  }

  readonly write = (chunk: Buffer): void => {
    const room = Math.max(this.#bytesMax - this.#total, 0);
    if (room > 0) this.#head.push(chunk.subarray(0, room));
    if (chunk.length > room) {
      this.#tail = Buffer.concat([this.#tail, chunk.subarray(room).subarray(-this.#bytesMax)]).subarray(
        -this.#bytesMax,
      );
    }
    this.#total += chunk.length;
  };

  /** The first `bytesMax` bytes. */
  bytes(): Buffer {
    return Buffer.concat(this.#head);
  }

  /** The text, with its middle left out if it is longer than `bytesMax`. No character is cut in two. */
  text(bytesMax = this.#bytesMax): string {
    const kept = Buffer.concat([...this.#head, this.#tail]);
    if (this.#total <= bytesMax) return kept.toString();
    const half = Math.floor(bytesMax / 2);
    const head = new StringDecoder().write(kept.subarray(0, half));
    let from = kept.length - half;
    for (const last = from + 3; from < last && isContinuation(kept[from]); ) from++;
    const dropped = this.#total - Math.min(Buffer.byteLength(head), half) - (kept.length - from);
    return `${head}\n[… ${dropped} bytes left out …]\n${kept.toString("utf8", from)}`;
  }
}

function isContinuation(byte = 0): boolean {
  return (byte & 0xc0) === 0x80;
}
