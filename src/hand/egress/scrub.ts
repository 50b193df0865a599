const asterisk = 0x2a;

/** Writes asterisks over secrets, byte for byte, so that every length and offset in a reply stays right. */
export class Scrubber {
  readonly #forms: readonly string[];
  readonly #longest: number;
  /** Those that no secret can run across. */
  readonly #breaks: readonly string[];

  /** Each form has one byte to a character. */
  constructor(forms: readonly string[]) {
    this.#forms = [...new Set(forms.filter(Boolean).map((form) => form.toLowerCase()))];
    this.#longest = Math.max(0, ...this.#forms.map(({ length }) => length));
    this.#breaks = ["\n", "\r"].filter((end) => !this.#forms.some((form) => form.includes(end)));
  }

  get isIdle(): boolean {
    return this.#forms.length === 0;
  }

  text(text: string): string {
    return this.#masked(Buffer.from(text, "latin1"), text.toLowerCase()).toString("latin1");
  }

  /**
   * An unfinished line's end is kept back until more comes. How much never depends on whether it looks like a secret,
   * or a client could guess one a byte at a time by watching what arrives.
   */
  async *stream(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let kept: { bytes: Buffer; text: string } = { bytes: Buffer.alloc(0), text: "" };
    for await (const chunk of chunks) {
      const text = kept.text + chunk.toString("latin1").toLowerCase();
      const bytes = this.#masked(Buffer.concat([kept.bytes, chunk]), text);
      const settled = Math.max(
        0,
        text.length - this.#longest + 1,
        ...this.#breaks.map((end) => text.lastIndexOf(end) + 1),
      );
      kept = { bytes: bytes.subarray(settled), text: text.slice(settled) };
      if (settled > 0) yield bytes.subarray(0, settled);
    }
    if (kept.bytes.length > 0) yield kept.bytes;
  }

  /** `text` is what the bytes were before any was masked, so secrets that overlap are all found. */
  #masked(bytes: Buffer, text: string): Buffer {
    for (const form of this.#forms)
      for (let at = text.indexOf(form); at >= 0; at = text.indexOf(form, at + form.length))
        bytes.fill(asterisk, at, at + form.length);
    return bytes;
  }
}
