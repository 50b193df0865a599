import { constants, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { limits } from "../protocol/limits.ts";

/** Bytes too many for one message. They arrive in pieces, and a later request names them. */
export class Transfers {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  pathOf(transfer: string): string {
    return join(this.#folder, transfer);
  }

  /** A piece that is sent twice lands in the same place. */
  async write(transfer: string, offset: number, data: string): Promise<void> {
    await using file = await open(this.pathOf(transfer), constants.O_WRONLY | (offset === 0 ? constants.O_CREAT : 0));
    const bytes = Buffer.from(data, "base64");
    for (let done = 0; done < bytes.length; ) done += (await file.write(bytes, done, null, offset + done)).bytesWritten;
  }

  /** Lends these transfers to `work`, and then removes them. */
  async use<T>(transfers: readonly string[], work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } finally {
      for (const transfer of transfers) rmSync(this.pathOf(transfer), { force: true });
    }
  }

  /** Removes those that a server began and left. */
  sweep(): void {
    for (const path of readdirSync(this.#folder).map((name) => this.pathOf(name)))
      if (Date.now() - statSync(path).mtimeMs > limits.layerUnusedMs) rmSync(path);
  }
}
