import { createReadStream, rmSync, statfsSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { TreeWriter } from "../../blobs/trees/segment.ts";
import { diskFullMessage, isDiskFull, messageOf } from "../../protocol/errors.ts";
import type { BaselineLine, BaselineRun, Blueprint, HandRequestOf, HandResults } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { type Captured, fromTreePath, type TreeRef, toTreePath } from "../../protocol/tree.ts";
import { exclusionsOf, leftOutPath } from "./exclusions.ts";
import { LogOrder } from "./log-order.ts";
import { Outbox } from "./outbox.ts";
import { Scanner } from "./scanner.ts";

/** The capture of files that an earlier hand left. It stands in for the last one that died with that hand. */
export const inheritedId = "inherited";

const leftOutShown = 5;

export interface CaptureOptions {
  readonly trusts?: boolean;
  /** With the files that its environment excludes, this once. */
  readonly whole?: boolean;
  /** Whose call it follows. */
  readonly session?: string;
}

/** A sandbox's run of checkpoints: captured here at once, and kept until the server has stored them. */
export class Checkpoints {
  /** Some of the paths that the latest checkpoint left out, in words. */
  leftOut = "";
  /** Whether this run may hold files that are to be excluded. The next capture then begins another. */
  isWhole = false;
  readonly #files: string;
  readonly #spool: string;
  readonly #options: NonNullable<Blueprint["checkpoints"]>;
  readonly #outbox: Outbox;
  #writer = new TreeWriter();
  #scanner: Scanner;
  /** Captures that end in the open segment. */
  readonly #marks = new Map<string, { changes: number; left_out?: string[] }>();
  readonly #captured = new Map<string, Captured>();
  readonly #order = new LogOrder();
  #latest: TreeRef | null = null;
  /** How much more this capture may take of the disk. */
  #room = 0;

  constructor(files: string, spool: string, options: NonNullable<Blueprint["checkpoints"]>) {
    this.#files = files;
    this.#spool = spool;
    this.#options = options;
    this.#outbox = new Outbox(spool);
    this.#scanner = this.#newScanner();
  }

  /** About what the latest checkpoint takes on a disk. */
  get weight(): number {
    return this.#scanner.weight;
  }

  get isUnstored(): boolean {
    return !this.#outbox.isEmpty;
  }

  /** Goes on from a checkpoint that the server has, so that only what differs from it is stored. */
  async assume(baselineFile: string): Promise<void> {
    const { run } = this.#writer;
    const excludes = this.#options.exclude.length > 0 && exclusionsOf(this.#options.exclude);
    for await (const line of createInterface(createReadStream(baselineFile))) {
      if (!run.head) {
        Object.assign(run, JSON.parse(line) as BaselineRun);
        continue;
      }
      const [path, entry] = JSON.parse(line) as BaselineLine;
      if (path === leftOutPath && entry?.type === "link") this.leftOut = fromTreePath(entry.target);
      else if (entry) {
        this.#scanner.assume(path, entry);
        this.isWhole ||= excludes && excludes(path);
      }
      if (entry?.type === "file") for (const digest of entry.chunks) run.chunks.add(digest);
    }
    if (this.leftOut) rmSync(join(this.#files, leftOutPath), { force: true, recursive: true });
    this.#latest = run.head;
  }

  /** Nothing may write to the files meanwhile. It never throws: a failure is what the server is told of this id. */
  async capture(id: string, options?: CaptureOptions): Promise<void> {
    if (options?.session) this.#order.note(id, options.session);
    try {
      const isWhole = !!options?.whole && this.#options.exclude.length > 0;
      if (!options?.trusts && (isWhole || this.isWhole || this.#isWornOut())) this.#startAnew({ isWhole });
      const { bavail, bsize } = statfsSync(dirname(this.#spool));
      this.#room = Math.max(bavail * bsize - limits.spoolReserveBytes, 0) + limits.chunkBytes;
      const paths = await this.#scanner.scan({ trusts: !!options?.trusts });
      const left_out = paths.slice(0, leftOutShown).map((path) => clip(`/${fromTreePath(path)}`, 150));
      this.#noteLeftOut([...left_out, ...(paths.length > left_out.length ? ["more"] : [])].join(", "));
      this.#marks.set(id, { changes: this.#writer.changes, ...(paths.length > 0 && { left_out }) });
    } catch (error) {
      this.fail(id, error);
      // No checkpoint ends in what it had written, so the server will not keep that to build on.
      this.#startAnew();
    }
  }

  fail(id: string, error: unknown): void {
    this.#remember(id, { problem: isDiskFull(error) ? diskFullMessage : messageOf(error) });
  }

  /** No capture may be under way. */
  async next({
    ids,
    stored,
    broken,
  }: Pick<HandRequestOf<"checkpoint">, "ids" | "stored" | "broken">): Promise<HandResults["checkpoint"]> {
    if (stored) await this.#outbox.confirm(stored);
    if (broken) await this.#giveUp();
    if ([...ids, inheritedId].some((id) => this.#marks.has(id))) {
      const mustWait = this.isUnstored;
      this.#seal();
      // While nothing can be stored, segments gather on the disk. Only if that is full too do they stay in memory.
      if (mustWait) await this.#outbox.spool().catch(() => {});
    }
    const segment = await this.#outbox.first();
    if (segment)
      return {
        segment: { digest: segment.digest, previous: segment.previous, data: segment.bytes.toString("base64") },
      };

    for (const id of ids) {
      const later = this.#captured.get(this.#order.standIn(id) ?? "");
      if (later) this.#remember(id, later);
    }
    const lastUnknown = ids.findLast((id) => !this.#captured.has(id));
    const of = (id: string) => this.#captured.get(id === lastUnknown ? inheritedId : id);
    const lost = { problem: "the sandbox was lost before it was stored" };
    return { captured: Object.fromEntries(ids.map((id) => [id, of(id) ?? lost])), latest: this.#latest };
  }

  /** The tree itself says so, for whoever is given it later. */
  #noteLeftOut(text: string): void {
    if (text === this.leftOut) return;
    this.leftOut = text;
    this.#writer.addChange([leftOutPath, text ? { type: "link", mtime: 0, target: toTreePath(text) } : null]);
  }

  /** Reading a checkpoint reads its whole run, and a run's blobs go only together. */
  #isWornOut(): boolean {
    const { segments, bytes } = this.#writer.run;
    const isMostlyOutdated = bytes > 2 * this.#scanner.weight + limits.segmentBytes;
    return segments >= limits.runSegmentsMax || (this.#options.compacts && isMostlyOutdated);
  }

  #startAnew({ isWhole = false } = {}): void {
    if (this.#marks.size > 0) this.#seal();
    this.isWhole = isWhole;
    this.#writer = new TreeWriter();
    this.#scanner = this.#newScanner();
    this.leftOut = "";
  }

  /** The server has collected part of this run, after it could not store the rest for a long time. */
  async #giveUp(): Promise<void> {
    this.#startAnew();
    await this.#outbox.clear();
    for (const id of this.#captured.keys()) this.fail(id, "it could not be stored in time");
    this.#latest = null;
  }

  #newScanner(): Scanner {
    const spoolIfFull = async () => {
      if (!this.#writer.isFull) return;
      this.#seal();
      await this.#outbox.spool();
    };
    return new Scanner(this.#files, exclusionsOf(this.isWhole ? [] : this.#options.exclude), {
      hasRoomFor: (bytes) => bytes <= this.#room,
      addChunk: (content) => {
        const known = this.#writer.run.chunks.size;
        const digest = this.#writer.addChunk(content);
        if (this.#writer.run.chunks.size > known) this.#room -= content.length;
        return spoolIfFull().then(() => digest);
      },
      addChange: (change) => {
        this.#writer.addChange(change);
        return spoolIfFull();
      },
    });
  }

  #seal(): void {
    const before = this.#writer.run.head;
    const segment = this.#writer.seal();
    if (segment) this.#outbox.add(segment);
    for (const [id, { changes, ...rest }] of this.#marks) {
      const tree = segment && (changes > 0 || !before) ? { segment: segment.digest, changes } : before;
      if (tree) this.#remember(id, { tree, ...rest });
      this.#latest = tree;
    }
    this.#marks.clear();
  }

  #remember(id: string, captured: Captured): void {
    this.#captured.set(id, captured);
    if (this.#captured.size > limits.capturesKept) this.#captured.delete(this.#captured.keys().next().value ?? id);
  }
}
