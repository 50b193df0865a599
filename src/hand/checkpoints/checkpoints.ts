import { createReadStream } from "node:fs";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { newRun, type Segment, TreeWriter } from "../../blobs/trees/segment.ts";
import { diskFullMessage, isDiskFull, messageOf } from "../../protocol/errors.ts";
import type { BaselineLine, BaselineRun, Blueprint, HandResults } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { type Captured, fromTreePath, type TreeRef } from "../../protocol/tree.ts";
import { exclusionsOf } from "./exclusions.ts";
import { Scanner } from "./scanner.ts";

/** The capture of files that an earlier hand left. It stands in for the last one that died with that hand. */
export const inheritedId = "inherited";

const leftOutShown = 10;

/** A sandbox's run of checkpoints: captured here at once, and kept until the server has stored them. */
export class Checkpoints {
  readonly #files: string;
  readonly #spool: string;
  readonly #options: NonNullable<Blueprint["checkpoints"]>;
  #writer = new TreeWriter();
  #scanner: Scanner;
  /** Sealed, and not yet stored. One with no bytes is in the spool. */
  readonly #queue: (Omit<Segment, "bytes"> & { bytes?: Buffer })[] = [];
  /** Captures that end in the open segment. */
  readonly #marks = new Map<string, { changes: number; left_out?: string[] }>();
  readonly #captured = new Map<string, Captured>();
  #latest: TreeRef | null = null;

  constructor(files: string, spool: string, options: NonNullable<Blueprint["checkpoints"]>) {
    this.#files = files;
    this.#spool = spool;
    this.#options = options;
    this.#scanner = this.#newScanner();
  }

  /** Goes on from a checkpoint that the server has, so that only what differs from it is stored. */
  async assume(baselineFile: string): Promise<void> {
    const { run } = this.#writer;
    for await (const line of createInterface(createReadStream(baselineFile))) {
      if (!run.head) {
        Object.assign(run, JSON.parse(line) as BaselineRun);
        continue;
      }
      const [path, entry] = JSON.parse(line) as BaselineLine;
      if (entry) this.#scanner.assume(path, entry);
      if (entry?.type === "file") for (const digest of entry.chunks) run.chunks.add(digest);
    }
    this.#latest = run.head;
  }

  /** Nothing may write to the files meanwhile. It never throws: a failure is what the server is told of this id. */
  async capture(id: string, options?: { trusts: boolean }): Promise<void> {
    try {
      if (!options?.trusts && this.#isWornOut()) this.#startAnew();
      const paths = await this.#scanner.scan(options);
      const left_out = paths.slice(0, leftOutShown).map((path) => clip(`/${fromTreePath(path)}`, 200));
      this.#marks.set(id, { changes: this.#writer.changes, ...(paths.length > 0 && { left_out }) });
    } catch (error) {
      this.#remember(id, { problem: isDiskFull(error) ? diskFullMessage : messageOf(error) });
    }
  }

  /** No capture may be under way. `stored` is the segment that the last answer held. */
  async next(ids: readonly string[], stored: string | null | undefined): Promise<HandResults["checkpoint"]> {
    if (stored && this.#queue[0]?.digest === stored && !this.#queue.shift()?.bytes) await rm(join(this.#spool, stored));
    if ([...ids, inheritedId].some((id) => this.#marks.has(id))) this.#seal();
    const [first] = this.#queue;
    if (first) {
      const { digest, previous, bytes = await readFile(join(this.#spool, digest)) } = first;
      return { segment: { digest, previous, data: bytes.toString("base64") } };
    }
    const lastUnknown = ids.findLast((id) => !this.#captured.has(id));
    const of = (id: string) => this.#captured.get(id === lastUnknown ? inheritedId : id);
    const captured = Object.fromEntries(
      ids.map((id) => [id, of(id) ?? { problem: "the sandbox was lost before it was stored" }]),
    );
    return { captured, latest: this.#latest };
  }

  /** Reading a checkpoint reads its whole run, and a run's blobs go only together. */
  #isWornOut(): boolean {
    const { segments, bytes } = this.#writer.run;
    return (
      segments >= limits.runSegmentsMax ||
      (this.#options.compacts && bytes > 2 * this.#scanner.weight + limits.segmentBytes)
    );
  }

  #startAnew(): void {
    this.#seal();
    this.#writer = new TreeWriter(newRun());
    this.#scanner = this.#newScanner();
  }

  #newScanner(): Scanner {
    const spoolIfFull = async () => {
      const queued = this.#writer.isFull && this.#seal();
      if (!queued || !queued.bytes) return;
      await mkdir(this.#spool, { recursive: true, mode: 0o700 });
      await writeFile(join(this.#spool, queued.digest), queued.bytes);
      queued.bytes = undefined;
    };
    return new Scanner(this.#files, exclusionsOf(this.#options.exclude), {
      addChunk: (content) => {
        const digest = this.#writer.addChunk(content);
        return spoolIfFull().then(() => digest);
      },
      addChange: (change) => {
        this.#writer.addChange(change);
        return spoolIfFull();
      },
    });
  }

  #seal() {
    const before = this.#writer.run.head;
    const segment = this.#writer.seal();
    for (const [id, { changes, ...rest }] of this.#marks) {
      const tree = segment && (changes > 0 || !before) ? { segment: segment.digest, changes } : before;
      if (tree) this.#remember(id, { tree, ...rest });
      this.#latest = tree;
    }
    this.#marks.clear();
    return segment && this.#queue[this.#queue.push(segment) - 1];
  }

  #remember(id: string, captured: Captured): void {
    this.#captured.set(id, captured);
    if (this.#captured.size > limits.capturesKept) this.#captured.delete(this.#captured.keys().next().value ?? id);
  }
}
