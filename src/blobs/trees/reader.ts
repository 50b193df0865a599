import assert from "node:assert";
import { LRUCache } from "lru-cache";
import type { TreeEntry, TreePath, TreeRef } from "../../protocol/tree.ts";
import { type BlobFolder, type Blobs, digestOf } from "../blobs.ts";
import { lengthBytes, parseHeader, type Run, type SegmentHeader } from "./segment.ts";

export type Tree = ReadonlyMap<TreePath, TreeEntry>;

export function segmentFolder(tenant: string, digest: string): BlobFolder {
  return [tenant, "trees", digest];
}

// Neighbouring files mostly lie side by side, so blobs are read in blocks and the last few are kept.
const blockBytes = 256 * 1024;
const blocksKept = 64;

/** Reads a tenant's trees. It serves one request, and remembers the segments that it has met. */
export class TreeReader {
  readonly #blobs: Blobs;
  readonly #tenant: string;
  readonly #segments = new Map<string, { header: SegmentHeader; bytes: number }>();
  readonly #places = new Map<string, { segment: string; from: number; length: number }>();
  readonly #blocks = new LRUCache<string, Buffer>({ max: blocksKept });

  constructor(blobs: Blobs, tenant: string) {
    this.#blobs = blobs;
    this.#tenant = tenant;
  }

  /** The tree's entries, and the run that a writer would go on from. */
  async read(head: TreeRef): Promise<{ tree: Tree; run: Run }> {
    const run: Run = { head, segments: 0, bytes: 0, chunks: new Set() };
    const steps: SegmentHeader["changes"][] = [];
    for (let ref: TreeRef | null = head; ref; ) {
      const { header, bytes } = await this.#segment(ref.segment);
      steps.push(header.changes.slice(0, ref.changes));
      for (const [digest] of header.chunks) run.chunks.add(digest);
      run.segments++;
      run.bytes += bytes;
      ref = header.previous;
    }
    const tree = new Map<TreePath, TreeEntry>();
    for (const changes of steps.toReversed()) {
      for (const [path, entry] of changes) {
        if (entry) tree.set(path, entry);
        else tree.delete(path);
      }
    }
    return { tree, run };
  }

  /** The content of a file of a tree that this reader has read. */
  async *content({ chunks }: { readonly chunks: readonly string[] }): AsyncGenerator<Buffer> {
    for (const digest of chunks) {
      const { segment, from, length } = this.#places.get(digest) ?? assert.fail(`no segment holds chunk ${digest}`);
      const content = await this.#bytes(segment, from, length);
      if (digestOf(content) !== digest) throw new Error(`The blob ${segment} is damaged.`);
      yield content;
    }
  }

  async #segment(segment: string): Promise<{ header: SegmentHeader; bytes: number }> {
    const known = this.#segments.get(segment);
    if (known) return known;
    const headerBytes = (await this.#bytes(segment, 0, lengthBytes)).readUInt32BE();
    const header = parseHeader(await this.#bytes(segment, lengthBytes, headerBytes));
    let from = lengthBytes + headerBytes;
    for (const [digest, length] of header.chunks) {
      this.#places.set(digest, { segment, from, length });
      from += length;
    }
    this.#segments.set(segment, { header, bytes: from });
    return { header, bytes: from };
  }

  async #bytes(segment: string, from: number, length: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let start = from - (from % blockBytes); start < from + length; start += blockBytes) {
      const key = `${segment} ${start}`;
      const block =
        this.#blocks.get(key) ??
        (await this.#blobs.get(segmentFolder(this.#tenant, segment), segment, { from: start, length: blockBytes }));
      this.#blocks.set(key, block);
      pieces.push(block.subarray(Math.max(from - start, 0), from + length - start));
    }
    return Buffer.concat(pieces);
  }
}
