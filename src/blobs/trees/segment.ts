import { OperatorError } from "../../protocol/errors.ts";
import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { TreeChange, TreeRef } from "../../protocol/tree.ts";
import { digestOf } from "../blobs.ts";

/**
 * A segment is one blob: the length of its header in four bytes, the header as JSON, and then its chunks. A tree of
 * 50,000 files is thus a few blobs, and a change to one file is one more.
 */
export const segmentFormat = 1;
export const lengthBytes = 4;

export interface SegmentHeader {
  readonly format: number;
  /** Keeps two writers from making the same blob, so that one can be collected without asking the other. */
  readonly nonce: string;
  readonly previous: TreeRef | null;
  /** The chunks that no earlier segment of this run holds, in the order of their bytes. */
  readonly chunks: readonly (readonly [digest: string, length: number])[];
  readonly changes: readonly TreeChange[];
}

export interface Segment {
  readonly digest: string;
  /** The digest of the segment that it builds on. */
  readonly previous: string | null;
  readonly bytes: Buffer;
}

export function parseHeader(bytes: Buffer): SegmentHeader {
  const header = JSON.parse(bytes.toString()) as SegmentHeader;
  if (header.format > segmentFormat)
    throw new OperatorError("These files were stored by a newer Drover: upgrade this one.");
  return header;
}

export function packSegment(
  { previous, chunks, changes }: Pick<SegmentHeader, "previous" | "chunks" | "changes">,
  contents: readonly Buffer[],
): Segment {
  const header: SegmentHeader = { format: segmentFormat, nonce: randomText(16), previous, chunks, changes };
  const json = Buffer.from(JSON.stringify(header));
  const bytes = Buffer.concat([Buffer.alloc(lengthBytes), json, ...contents]);
  bytes.writeUInt32BE(json.length);
  return { digest: digestOf(bytes), previous: previous?.segment ?? null, bytes };
}

/** A run of segments, each building on the one before. */
export interface Run {
  head: TreeRef | null;
  segments: number;
  bytes: number;
  /** The digests of all its chunks. */
  readonly chunks: Set<string>;
}

const newRun = (): Run => ({ head: null, segments: 0, bytes: 0, chunks: new Set() });

/** What a change adds to a header, roughly, besides its path and digests. */
const changeBytes = 100;

/** Adds to a run. The caller seals a segment whenever it is full, and once more at the end. */
export class TreeWriter {
  readonly run: Run;
  #chunks: [digest: string, content: Buffer][] = [];
  #changes: TreeChange[] = [];
  #bytes = 0;

  constructor(run: Run = newRun()) {
    this.run = run;
  }

  /** How many changes the open segment holds. */
  get changes(): number {
    return this.#changes.length;
  }

  get isFull(): boolean {
    return this.#bytes >= limits.segmentBytes;
  }

  /** Takes a piece of a file, of at most `chunkBytes`, and returns its digest. The content is copied if it is new. */
  addChunk(content: Uint8Array): string {
    const digest = digestOf(content);
    if (this.run.chunks.has(digest)) return digest;
    this.run.chunks.add(digest);
    this.#chunks.push([digest, Buffer.from(content)]);
    this.#bytes += content.length + 2 * digest.length;
    return digest;
  }

  addChange(change: TreeChange): void {
    this.#changes.push(change);
    this.#bytes += change[0].length + changeBytes;
  }

  /** Closes the open segment, and makes it the run's head. Returns nothing if the head already says it all. */
  seal(): Segment | undefined {
    const { run } = this;
    if (this.#bytes === 0 && run.head) return undefined;
    const chunks = this.#chunks.map(([digest, content]) => [digest, content.length] as const);
    const contents = this.#chunks.map(([, content]) => content);
    const segment = packSegment({ previous: run.head, chunks, changes: this.#changes }, contents);
    run.head = { segment: segment.digest, changes: this.#changes.length };
    run.segments++;
    run.bytes += segment.bytes.length;
    [this.#chunks, this.#changes, this.#bytes] = [[], [], 0];
    return segment;
  }
}
