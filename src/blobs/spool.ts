import assert from "node:assert";
import { randomUUID } from "node:crypto";
import { type FileHandle, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { limits } from "../protocol/limits.ts";
import type { Bytes } from "./archives/bytes.ts";

export interface Span {
  readonly from: number;
  readonly size: number;
}

/**
 * Keeps the files of an import until all of it has passed: an archive may say only at its end what its layers are. The
 * spool has no name on disk, so a crash leaves nothing behind.
 */
export class Spool implements AsyncDisposable {
  readonly #file: FileHandle;
  /** Most files are small, so they are written a chunk at a time. */
  readonly #pending: Uint8Array[] = [];
  #size = 0;
  #written = 0;

  private constructor(file: FileHandle) {
    this.#file = file;
  }

  static async open(folder: string): Promise<Spool> {
    const path = join(folder, `${randomUUID()}.spool`);
    const spool = new Spool(await open(path, "ax+", 0o600));
    await rm(path);
    return spool;
  }

  /** One at a time. */
  async add(content: Bytes): Promise<Span> {
    const from = this.#size;
    for await (const chunk of content) {
      this.#pending.push(chunk);
      this.#size += chunk.length;
      if (this.#size - this.#written >= limits.chunkBytes) await this.#flush();
    }
    return { from, size: this.#size - from };
  }

  /** In pieces of `chunkBytes`. */
  async *read({ from, size }: Span): AsyncGenerator<Buffer> {
    if (from + size > this.#written) await this.#flush();
    for (let done = 0; done < size; done += limits.chunkBytes) {
      const piece = Buffer.allocUnsafe(Math.min(size - done, limits.chunkBytes));
      const { bytesRead } = await this.#file.read(piece, { position: from + done });
      assert(bytesRead === piece.length, "the spool holds what was added");
      yield piece;
    }
  }

  async #flush(): Promise<void> {
    await this.#file.appendFile(Buffer.concat(this.#pending.splice(0)));
    this.#written = this.#size;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#file.close();
  }
}
