import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Segment } from "../../blobs/trees/segment.ts";

/** Segments that are sealed and that the server has not yet stored, oldest first. */
export class Outbox {
  readonly #folder: string;
  /** One with no bytes is in the folder. */
  readonly #segments: (Omit<Segment, "bytes"> & { bytes?: Buffer })[] = [];

  constructor(folder: string) {
    this.#folder = folder;
  }

  get isEmpty(): boolean {
    return this.#segments.length === 0;
  }

  add(segment: Segment): void {
    this.#segments.push({ ...segment });
  }

  /** Moves the newest out of memory. */
  async spool(): Promise<void> {
    const last = this.#segments.at(-1);
    if (!last?.bytes) return;
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await writeFile(join(this.#folder, last.digest), last.bytes);
    last.bytes = undefined;
  }

  async first(): Promise<Segment | undefined> {
    const [first] = this.#segments;
    return first && { ...first, bytes: first.bytes ?? (await readFile(join(this.#folder, first.digest))) };
  }

  async confirm(digest: string): Promise<void> {
    const [first] = this.#segments;
    if (first?.digest !== digest) return;
    this.#segments.shift();
    if (!first.bytes) await rm(join(this.#folder, digest));
  }

  async clear(): Promise<void> {
    this.#segments.length = 0;
    await rm(this.#folder, { recursive: true, force: true });
  }
}
