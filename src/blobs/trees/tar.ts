import assert from "node:assert";
import { posix } from "node:path";
import { Header, type HeaderData } from "tar";
import { limits } from "../../protocol/limits.ts";
import type { TreeEntry, TreePath } from "../../protocol/tree.ts";
import { denseSize, isHole } from "./holes.ts";
import { opaqueAttribute } from "./overlay.ts";
import type { Tree, TreeReader } from "./reader.ts";

const blockBytes = 512;

type File = TreeEntry & { type: "file" };

/**
 * A tree as a tar archive. Each path lies in a folder of the same archive, so unpacking it follows no link. `sparse`
 * leaves holes out, in a way that GNU tar knows and many other readers do not.
 */
export async function* tarOf(tree: Tree, reader: TreeReader, { sparse = false } = {}): AsyncGenerator<Buffer> {
  const firstLinks = new Map<string, TreePath>();
  const closedFolders: Buffer[] = [];
  // With the lowest character for a slash, a folder's contents follow it, as tar needs to give it its mode and time.
  const paths = [...tree.keys()].map((path) => path.replaceAll("/", "\0")).sort();
  for (const path of paths.map((sorted) => sorted.replaceAll("\0", "/"))) {
    const entry = tree.get(path);
    const parent = posix.dirname(path);
    assert(entry && !/(^|\/)\.{0,2}(\/|$)/.test(path), "a path stays inside its tree");
    assert(parent === "." || tree.get(parent)?.type === "folder", "a path lies in a folder");

    if (entry.type === "file") {
      const identity = entry.inode === undefined ? undefined : JSON.stringify(entry);
      const firstLink = identity && firstLinks.get(identity);
      if (identity && !firstLink) firstLinks.set(identity, path);
      if (firstLink) yield headerOf(path, entry, { type: "Link" }, { linkpath: firstLink });
      else yield* fileOf(path, entry, reader, sparse);
    } else if (entry.type === "folder") {
      // Its owner must be able to mark it and to link through it, so one that is closed gets its mode at the very end.
      const open = { mode: entry.mode | 0o700 };
      yield headerOf(path, entry, open, { [`SCHILY.xattr.${opaqueAttribute}`]: entry.opaque && "y" });
      if (open.mode !== entry.mode) closedFolders.push(headerOf(path, entry));
    } else yield headerOf(path, entry, {}, { linkpath: entry.type === "link" ? entry.target : undefined });
  }
  yield* closedFolders.toReversed();
  yield Buffer.alloc(2 * blockBytes);
}

async function* fileOf(path: TreePath, file: File, reader: TreeReader, sparse: boolean): AsyncGenerator<Buffer> {
  const size = sparse ? denseSize(file) : file.size;
  const hasHoles = size < file.size;
  yield headerOf(path, file, { size }, hasHoles ? sparseFields(file) : {});
  yield* reader.content({ chunks: hasHoles ? file.chunks.filter((digest) => !isHole(digest)) : file.chunks });
  yield paddingFor(size);
}

/** GNU's format 0.1: the offset and length of each stretch of data, and last an empty one that gives the file its size. */
function sparseFields({ size, chunks }: File): Fields {
  const { chunkBytes } = limits;
  const data = chunks.flatMap((digest, index) =>
    isHole(digest) ? [] : `${index * chunkBytes},${Math.min(chunkBytes, size - index * chunkBytes)}`,
  );
  return {
    "GNU.sparse.size": `${size}`,
    "GNU.sparse.numblocks": `${data.length + 1}`,
    "GNU.sparse.map": [...data, `${size},0`].join(),
  };
}

const kinds = {
  folder: "Directory",
  file: "File",
  link: "SymbolicLink",
  pipe: "FIFO",
  whiteout: "CharacterDevice",
} as const;

type Fields = Record<string, string | undefined>;

/** The library writes names as UTF-8, and ours are bytes. So they go in an extended header that is made here. */
function headerOf(path: TreePath, entry: TreeEntry, plain: HeaderData = {}, more: Fields = {}): Buffer {
  const fields = { path, mtime: "mtime" in entry ? (entry.mtime / 1000).toFixed(6) : undefined, ...more };
  const records = Object.entries(fields).flatMap(([key, value]) => (value === undefined ? [] : record(key, value)));
  const extended = Buffer.from(records.join(""), "latin1");
  const mode = "mode" in entry ? entry.mode : 0o777;
  return Buffer.concat([
    block({ type: "ExtendedHeader", mode: 0o644, size: extended.length }),
    extended,
    paddingFor(extended.length),
    block({ type: kinds[entry.type], mode, size: 0, linkpath: more.linkpath && "link", ...plain }),
  ]);
}

/** A record begins with its own length, those digits included. */
function record(key: string, value: string): string {
  const rest = ` ${key}=${value}\n`;
  const length = rest.length + `${rest.length + `${rest.length}`.length}`.length;
  return `${length}${rest}`;
}

function block(data: HeaderData): Buffer {
  const bytes = Buffer.alloc(blockBytes);
  new Header({ path: "entry", uid: 0, gid: 0, mtime: new Date(0), ...data }).encode(bytes);
  return bytes;
}

export function paddingFor(length: number): Buffer {
  return Buffer.alloc((blockBytes - (length % blockBytes)) % blockBytes);
}
