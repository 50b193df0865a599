import {
  closeSync,
  constants,
  fchownSync,
  fstatSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmdirSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { digestOf } from "../blobs/blobs.ts";
import { codeOf, isDiskFull } from "../protocol/errors.ts";
import { randomText } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { guestUser } from "./cell.ts";

/** A path is relative to its mount. Null content removes the file. */
export interface GuestFile {
  readonly path: string;
  readonly content: Buffer | null;
}

export interface FileChange {
  readonly path: string;
  /** Null if the file is gone. */
  readonly digest: string | null;
  readonly content?: Buffer;
  /** Why there is no content. */
  readonly problem?: string;
}

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;

/** An open folder. Names are resolved from its descriptor, so no link that the guest slips in is ever followed. */
class Folder implements Disposable {
  readonly #fd: number;

  constructor(path: string) {
    this.#fd = openSync(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  }

  at(name = "."): string {
    return `/proc/self/fd/${this.#fd}/${name}`;
  }

  [Symbol.dispose](): void {
    closeSync(this.#fd);
  }
}

/** A file that changed this recently could change again with the same time stamp, so its digest is not kept. */
const settledAfterMs = 100;

/** The host's side of a folder that a guest can write to at any moment. */
export class MountedFolder {
  readonly #root: string;
  #digests = new Map<string, { stamp: string; digest: string }>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Returns the paths that could not be written. */
  put(files: readonly GuestFile[]): string[] {
    using root = new Folder(this.#root);
    return files.flatMap(({ path, content }) => {
      try {
        this.#put(root, path.split("/"), content);
        return [];
      } catch (error) {
        if (isDiskFull(error)) throw error;
        return [path];
      }
    });
  }

  #put(folder: Folder, [name = "", ...rest]: readonly string[], content: Buffer | null): void {
    const path = folder.at(name);
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (rest.length > 0) {
      if (!stats?.isDirectory()) {
        if (content === null) return;
        if (stats) unlinkSync(path);
        mkdirSync(path);
        if (guestUser) lchownSync(path, guestUser.uid, guestUser.gid);
      }
      using inner = new Folder(path);
      this.#put(inner, rest, content);
      if (content === null && readdirSync(inner.at()).length === 0) rmdirSync(path);
    } else if (content === null) {
      if (stats && !stats.isDirectory()) unlinkSync(path);
    } else {
      if (stats?.isDirectory()) rmdirSync(path);
      this.#replace(folder, path, content);
    }
  }

  #replace(folder: Folder, path: string, content: Buffer): void {
    // Neither an upload nor a memory has a mode, and a script should run.
    const draft = folder.at(`.drover-${randomText(8)}`);
    const fd = openSync(draft, "wx", content.toString("latin1", 0, 2) === "#!" ? 0o755 : 0o644);
    try {
      writeFileSync(fd, content);
      if (guestUser) fchownSync(fd, guestUser.uid, guestUser.gid);
      renameSync(draft, path);
    } catch (error) {
      unlinkSync(draft);
      throw error;
    } finally {
      closeSync(fd);
    }
  }

  /** How the tree differs from `known`, which maps paths to digests. Past a batch's size, the rest waits for the next time. */
  changes(known: ReadonlyMap<string, string>, bytesMax: number): FileChange[] {
    const changes: FileChange[] = [];
    const present = new Set<string>();
    const digests = new Map<string, { stamp: string; digest: string }>();
    let room = limits.mountBatchBytes;

    const visit = (location: string, path: string): void => {
      // The mount itself is among them.
      if (present.add(path).size > limits.mountEntriesMax + 1)
        throw new RangeError(`it holds over ${limits.mountEntriesMax} files`);
      const stats = lstatSync(location, { bigint: true });
      if (stats.isDirectory()) {
        present.delete(path);
        present.add(`${path}/`);
        using folder = new Folder(location);
        for (const name of readdirSync(folder.at())) tolerantly(folder.at(name), posix.join(path, name));
        return;
      }
      const stamp = `${stats.ino} ${stats.size} ${stats.ctimeNs}`;
      const cached = this.#digests.get(path);
      if (cached?.stamp === stamp && cached.digest === known.get(path)) return void digests.set(path, cached);
      if (room <= 0) return;
      const read = readRegular(location, bytesMax);
      const digest = typeof read === "string" ? stamp : digestOf(read);
      if (bytesMax > 0 && Date.now() - Number(stats.ctimeMs) > settledAfterMs) digests.set(path, { stamp, digest });
      if (digest === known.get(path)) return;
      if (typeof read !== "string") room -= read.length;
      changes.push(typeof read === "string" ? { path, digest, problem: read } : { path, digest, content: read });
    };
    // What cannot be read is not thereby deleted.
    const tolerantly = (location: string, path: string) => {
      try {
        visit(location, path);
      } catch (error) {
        if (!codeOf(error)) throw error;
        for (const other of known.keys())
          if (!path || other === path || other.startsWith(`${path}/`)) present.add(other);
      }
    };

    tolerantly(this.#root, "");
    this.#digests = digests;
    const gone = [...known.keys()].filter((path) => !present.has(path));
    return [...gone.map((path): FileChange => ({ path, digest: null })), ...changes];
  }
}

/** The content, or why there is none to be had. */
function readRegular(location: string, bytesMax: number): Buffer | string {
  if (!lstatSync(location).isFile()) return "it is not a regular file";
  const fd = openSync(location, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile()) return "it is not a regular file";
    if (stats.size > bytesMax) return `it is larger than ${bytesMax} bytes`;
    const content = Buffer.alloc(stats.size);
    return content.subarray(0, readSync(fd, content));
  } finally {
    closeSync(fd);
  }
}
