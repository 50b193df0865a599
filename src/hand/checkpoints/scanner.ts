import { closeSync, lstatSync, openSync, readdirSync, readlinkSync, readSync, realpathSync, type Stats } from "node:fs";
import { posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { getAttributeSync } from "@napi-rs/xattr";
import { denseSize } from "../../blobs/trees/holes.ts";
import { opaqueAttribute } from "../../blobs/trees/overlay.ts";
import { limits } from "../../protocol/limits.ts";
import { shellStatePath } from "../../protocol/sandbox.ts";
import type { TreeChange, TreeEntry, TreePath } from "../../protocol/tree.ts";
import { isLocked, locationOf, Pinned } from "./pinned.ts";
import { compareAside, isSame, isUnchanged, type Stamp } from "./stamps.ts";

/** Where a scan puts what it finds. */
export interface Sink {
  hasRoomFor(bytes: number): boolean;
  addChunk(content: Uint8Array): Promise<string>;
  addChange(change: TreeChange): Promise<void>;
}

interface Known extends Stamp {
  readonly path: TreePath;
  readonly location: string | Buffer;
  /** As the sink last heard of it. */
  entry: TreeEntry | undefined;
  /** This scan has already found it the same. */
  vouched: boolean;
  children: Map<string, Known> | undefined;
}

/** The clock that stamps files moves in ticks, so one that changed this lately could change again unnoticed. */
const tickMs = 20;
/** How long a scan keeps the hand from its other work. */
const sliceMs = 5;
const entryBytes = 300;
const buffer = Buffer.allocUnsafe(limits.chunkBytes);
const quietly = { throwIfNoEntry: false } as const;

/** Finds how a sandbox's own layer has changed since the last scan. For a file that has not, that costs one `lstat`. */
export class Scanner {
  #bytes = 0;
  /** Of the paths that it knows, with those that this scan has yet to visit. */
  #count = 0;
  readonly #folder: string;
  readonly #excludes: (path: TreePath) => boolean;
  readonly #sink: Sink;
  readonly #root: Known;
  #leftOut: TreePath[] = [];
  #trusts = false;
  #sliceEnd = 0;

  constructor(folder: string, excludes: (path: TreePath) => boolean, sink: Sink) {
    this.#folder = realpathSync(folder, "latin1");
    this.#excludes = excludes;
    this.#sink = sink;
    this.#root = this.#newKnown("");
  }

  /** About what it takes to store all that it knows. */
  get weight(): number {
    return this.#bytes + this.#count * entryBytes;
  }

  /** Takes an entry as one that the sink already has. */
  assume(path: TreePath, entry: TreeEntry): void {
    const known = path.split("/").reduce((parent, name) => this.#childOf(parent, name), this.#root);
    this.#set(known, entry);
  }

  /** Returns the paths that were past a limit. `trusts` is for files that were just unpacked from what was assumed. */
  async scan({ trusts = false } = {}): Promise<TreePath[]> {
    [this.#leftOut, this.#trusts, this.#sliceEnd] = [[], trusts, performance.now() + sliceMs];
    if (this.#count >= limits.scanThreadEntries && !trusts) await this.#vouch();
    await this.#visitFolder(this.#root, lstatSync(this.#root.location));
    return this.#leftOut;
  }

  /** Finds the files that are the same, half of them on another thread. */
  async #vouch(): Promise<void> {
    const files: (Known & { location: string })[] = [];
    const gather = ({ children }: Known) => {
      for (const child of children?.values() ?? []) {
        if (child.children) gather(child);
        else if (child.entry?.type === "file" && typeof child.location === "string")
          files.push(child as (typeof files)[number]);
      }
    };
    gather(this.#root);
    const others = files.splice(files.length / 2);
    const aside = compareAside(others);
    for (const [index, file] of files.entries()) {
      if (index % 64 === 0 && performance.now() > this.#sliceEnd) await this.#giveWay();
      file.vouched = isUnchanged(file);
    }
    const same = await aside;
    for (const [index, file] of others.entries()) file.vouched = same[index] === 1;
  }

  async #visitFolder(folder: Known, stats: Stats): Promise<void> {
    // Unchanged folders are most of them, and need not even be opened.
    if (isSame(folder, stats) && !isLocked(stats)) return this.#visitChildren(folder);
    using pinned = new Pinned(this.#bytesOf(folder.path));
    pinned.unlock();
    const opaque = getAttributeSync(`${pinned.path}/.`, opaqueAttribute)?.toString() === "y";
    if (folder.path) await this.#report(folder, { type: "folder", ...modeAndTime(stats), ...(opaque && { opaque }) });

    const names = new Set(readdirSync(pinned.path, "latin1"));
    for (const [name, child] of folder.children ?? []) {
      if (names.has(name)) continue;
      await this.#report(child, undefined);
      folder.children?.delete(name);
      this.#count--;
    }
    let isWhole = true;
    for (const name of names) {
      const path = folder.path ? `${folder.path}/${name}` : name;
      if (folder.children?.has(name) || this.#excludes(path)) continue;
      const fits = this.#bytesOf(path).length < limits.pathCharsMax && this.#count < limits.checkpointEntriesMax;
      if (fits) this.#childOf(folder, name);
      else this.#leftOut.push(path);
      isWhole &&= fits;
    }
    if (isWhole) stamp(folder, stats);
    await this.#visitChildren(folder);
  }

  async #visitChildren({ children }: Known): Promise<void> {
    let seen = 0;
    for (const child of children?.values() ?? []) {
      if (child.vouched) {
        child.vouched = false;
        continue;
      }
      if (seen++ % 64 === 0 && performance.now() > this.#sliceEnd) await this.#giveWay();
      const stats = lstatSync(child.location, quietly);
      if (stats?.isDirectory()) await this.#visitFolder(child, stats);
      else if (!stats || !isSame(child, stats)) await this.#visitOther(child, stats);
    }
  }

  async #visitOther(known: Known, stats: Stats | undefined): Promise<void> {
    if (stats?.isFile() && !(this.#trusts && known.entry) && !this.#fits(known, stats)) {
      this.#leftOut.push(known.path);
      return this.#report(known, undefined);
    }
    if (!(this.#trusts && known.entry)) await this.#report(known, stats && (await this.#read(known, stats)));
    if (stats) stamp(known, stats);
  }

  #fits({ entry }: Known, { size, blocks }: Stats): boolean {
    const dense = Math.min(size, blocks * 512);
    const total = this.#bytes - sizeOf(entry) + dense;
    return size <= limits.checkpointFileBytesMax && total <= limits.checkpointBytesMax && this.#sink.hasRoomFor(dense);
  }

  /** A socket has no entry: it means nothing without its process. */
  async #read({ path }: Known, stats: Stats): Promise<TreeEntry | undefined> {
    if (stats.isCharacterDevice()) return { type: "whiteout" };
    if (stats.isFIFO()) return { type: "pipe", ...modeAndTime(stats) };
    if (stats.isSymbolicLink()) {
      using parent = new Pinned(posix.dirname(this.#bytesOf(path)));
      const target = readlinkSync(locationOf(`${parent.path}/${posix.basename(path)}`), "latin1");
      return { type: "link", mtime: modeAndTime(stats).mtime, target };
    }
    if (!stats.isFile()) return undefined;
    return {
      type: "file",
      ...modeAndTime(stats),
      // It is written after every command. Only what it says can make a checkpoint differ.
      ...(`/${path}`.startsWith(shellStatePath()) && { mtime: 0 }),
      ...(await this.#readContent(path, stats.size)),
      ...(stats.nlink > 1 && { inode: stats.ino }),
    };
  }

  async #readContent(path: TreePath, sizeMax: number): Promise<{ size: number; chunks: string[] }> {
    using pinned = new Pinned(this.#bytesOf(path));
    if (!pinned.stats.isFile()) throw new Error("a file moved while it was being read");
    pinned.unlock();
    const fd = openSync(pinned.path, "r");
    try {
      const chunks: string[] = [];
      let size = 0;
      while (size < sizeMax) {
        // The buffer is shared, so nothing may wait between filling it and handing it over.
        const length = readSync(fd, buffer);
        if (length === 0) break;
        chunks.push(await this.#sink.addChunk(buffer.subarray(0, length)));
        size += length;
        if (performance.now() > this.#sliceEnd) await this.#giveWay();
      }
      return { size, chunks };
    } finally {
      closeSync(fd);
    }
  }

  /** Tells the sink what is now at a path, if that is news. Only a folder keeps what was below. */
  async #report(known: Known, entry: TreeEntry | undefined): Promise<void> {
    if (entry?.type !== "folder" && known.children) {
      for (const child of known.children.values()) await this.#report(child, undefined);
      this.#count -= known.children.size;
      known.children = undefined;
    }
    if (isDeepStrictEqual(entry, known.entry)) return;
    this.#set(known, entry);
    await this.#sink.addChange([known.path, entry ?? null]);
  }

  #set(known: Known, entry: TreeEntry | undefined): void {
    this.#bytes += sizeOf(entry) - sizeOf(known.entry);
    known.entry = entry;
  }

  #childOf(parent: Known, name: string): Known {
    parent.children ??= new Map();
    const child = parent.children.get(name) ?? this.#newKnown(parent.path ? `${parent.path}/${name}` : name);
    if (!parent.children.has(name)) this.#count++;
    parent.children.set(name, child);
    return child;
  }

  #newKnown(path: TreePath): Known {
    return {
      path,
      location: locationOf(this.#bytesOf(path)),
      entry: undefined,
      ino: 0,
      ctime: 0,
      vouched: false,
      children: undefined,
    };
  }

  #bytesOf(path: TreePath): string {
    return path ? `${this.#folder}/${path}` : this.#folder;
  }

  async #giveWay(): Promise<void> {
    await setImmediate();
    this.#sliceEnd = performance.now() + sliceMs;
  }
}

function sizeOf(entry: TreeEntry | undefined): number {
  return entry?.type === "file" ? denseSize(entry) : 0;
}

function stamp(known: Known, stats: Stats): void {
  known.ino = stats.ino;
  known.ctime = Date.now() - stats.ctimeMs > tickMs ? stats.ctimeMs : 0;
}

/** To the microsecond, which is as much as a tar archive brings back. */
function modeAndTime({ mode, mtimeMs }: Stats) {
  return { mode: mode & 0o7777, mtime: Math.round(mtimeMs * 1000) / 1000 };
}
