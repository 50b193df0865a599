import { posix } from "node:path";
import { type EntryHeader, refusal } from "../../blobs/archives/check.ts";
import { follow, parentOf } from "../../blobs/archives/links.ts";
import type { Span } from "../../blobs/spool.ts";

export interface SpooledEntry extends EntryHeader {
  readonly content: Span;
}

interface Folder {
  readonly type: "folder";
  readonly mode: number;
  readonly mtime: number;
  readonly children: Map<string, Item>;
}

export interface File {
  readonly type: "file";
  readonly mode: number;
  readonly mtime: number;
  readonly content: Span;
  /** Set once it has a second name. */
  inode?: number;
}

export type Item =
  | Folder
  | File
  | Readonly<{ type: "link"; mtime: number; target: string } | { type: "pipe"; mode: number; mtime: number }>;

const whiteout = ".wh.";
const opaqueWhiteout = ".wh..wh..opq";

const newFolder = (mtime: number): Folder => ({ type: "folder", mode: 0o755, mtime, children: new Map() });

/** The outline of a file system, built from checked entries. */
export class Root {
  readonly #top = newFolder(0);
  #inodes = 0;

  /** What lies at exactly this path. No link is followed. */
  at(path: string): Item | undefined {
    const step = (item: Item | undefined, name: string) =>
      item?.type === "folder" ? item.children.get(name) : undefined;
    return path === "" ? this.#top : path.split("/").reduce(step, this.#top);
  }

  /** The file that a path leads to. */
  fileAt(path: string): File | undefined {
    const linkAt = (step: string) => {
      const item = this.at(step);
      return item?.type === "link" ? item.target : undefined;
    };
    const end = follow(path, linkAt, { isRoot: true });
    const item = typeof end === "string" ? undefined : this.at(end.path);
    return item?.type === "file" ? item : undefined;
  }

  /** Takes the place of what was at its path, except that folders merge. */
  add(entry: SpooledEntry): void {
    const name = posix.basename(entry.path);
    const { children } = this.#folderFor(entry);
    const item = this.#itemOf(entry, children.get(name));
    if (item) children.set(name, item);
    else children.delete(name);
  }

  /** Whiteouts go first, as they hide only what lower layers have, wherever in their own layer they stand. */
  addLayer(entries: readonly SpooledEntry[]): void {
    for (const { path } of entries) {
      const name = posix.basename(path);
      if (name === opaqueWhiteout) this.empty(parentOf(path));
      else if (name.startsWith(whiteout)) this.#childrenOf(parentOf(path))?.delete(name.slice(whiteout.length));
    }
    for (const entry of entries) if (!`/${entry.path}`.includes(`/${whiteout}`)) this.add(entry);
  }

  empty(folder: string): void {
    this.#childrenOf(folder)?.clear();
  }

  /** Each folder comes before what it holds. */
  *items(): Generator<[path: string, item: Item]> {
    const folders: [string, Folder][] = [["", this.#top]];
    for (let next = folders.pop(); next; next = folders.pop()) {
      const [prefix, { children }] = next;
      for (const [name, item] of children) {
        yield [prefix + name, item];
        if (item.type === "folder") folders.push([`${prefix}${name}/`, item]);
      }
    }
  }

  #childrenOf(path: string): Folder["children"] | undefined {
    const item = this.at(path);
    return item?.type === "folder" ? item.children : undefined;
  }

  #folderFor({ path, mtime }: SpooledEntry): Folder {
    let folder = this.#top;
    const names = path.split("/").slice(0, -1);
    for (const [depth, name] of names.entries()) {
      const item = folder.children.get(name) ?? newFolder(mtime);
      if (item.type !== "folder")
        throw refusal(path, `would be written through the ${item.type} "${names.slice(0, depth + 1).join("/")}"`);
      folder.children.set(name, item);
      folder = item;
    }
    return folder;
  }

  /** One user owns everything and has no privilege, so it needs every permission that root would not have asked for. */
  #itemOf({ path, type, mode, mtime, target, content }: SpooledEntry, before: Item | undefined): Item | undefined {
    const plainMode = (mode & 0o777) | (mode & 0o111 ? 0o700 : 0o600);
    switch (type) {
      case "folder":
        return { ...(before?.type === "folder" ? before : newFolder(mtime)), mode: (mode & 0o1777) | 0o700, mtime };
      case "file":
        return { type, mode: plainMode, mtime, content };
      case "link":
        return { type, mtime, target };
      case "pipe":
        return { type, mode: plainMode, mtime };
      case "device":
        return undefined;
      case "hard link": {
        const linked = this.at(target);
        if (!linked || linked.type === "folder")
          throw refusal(path, `is a hard link to ${JSON.stringify(target)}, which is no earlier file`);
        if (linked.type === "file") linked.inode ??= ++this.#inodes;
        return linked;
      }
    }
  }
}
