import assert from "node:assert";
import { posix } from "node:path";
import { Header, type HeaderData } from "tar";
import type { TreeEntry, TreePath } from "../../protocol/tree.ts";
import { opaqueAttribute } from "./overlay.ts";
import type { Tree, TreeReader } from "./reader.ts";

const blockBytes = 512;

/** A tree as a tar archive. Each path lies in a folder of the same archive, so unpacking it follows no link. */
export async function* tarOf(tree: Tree, reader: TreeReader): AsyncGenerator<Buffer> {
  const firstLinks = new Map<string, TreePath>();
  // With the lowest character for a slash, a folder's contents follow it, as tar needs to give it its mode and time.
  const paths = [...tree.keys()].map((path) => path.replaceAll("/", "\0")).sort();
  for (const path of paths.map((sorted) => sorted.replaceAll("\0", "/"))) {
    const entry = tree.get(path);
    const parent = posix.dirname(path);
    assert(entry && !/(^|\/)\.{0,2}(\/|$)/.test(path), "a path stays inside its tree");
    assert(parent === "." || tree.get(parent)?.type === "folder", "a path lies in a folder");

    const identity = entry.type === "file" && entry.inode !== undefined && JSON.stringify(entry);
    const firstLink = identity && firstLinks.get(identity);
    if (identity && !firstLink) firstLinks.set(identity, path);
    yield headerOf(path, entry, firstLink || undefined);
    if (entry.type !== "file" || firstLink) continue;
    yield* reader.content(entry);
    yield paddingFor(entry.size);
  }
  yield Buffer.alloc(2 * blockBytes);
}

const kinds = {
  folder: "Directory",
  file: "File",
  link: "SymbolicLink",
  pipe: "FIFO",
  whiteout: "CharacterDevice",
} as const;

/** The library writes names as UTF-8, and ours are bytes. So they go in an extended header that is made here. */
function headerOf(path: TreePath, entry: TreeEntry, hardLinkTo: TreePath | undefined): Buffer {
  const size = entry.type === "file" && !hardLinkTo ? entry.size : 0;
  const linkpath = entry.type === "link" ? entry.target : hardLinkTo;
  const fields = {
    path,
    linkpath,
    mtime: "mtime" in entry ? (entry.mtime / 1000).toFixed(6) : undefined,
    [`SCHILY.xattr.${opaqueAttribute}`]: entry.type === "folder" && entry.opaque ? "y" : undefined,
  };
  const records = Object.entries(fields).flatMap(([key, value]) => (value === undefined ? [] : record(key, value)));
  const extended = Buffer.from(records.join(""), "latin1");
  return Buffer.concat([
    block({ type: "ExtendedHeader", mode: 0o644, size: extended.length }),
    extended,
    paddingFor(extended.length),
    block({
      type: hardLinkTo ? "Link" : kinds[entry.type],
      mode: "mode" in entry ? entry.mode : 0o777,
      size,
      linkpath: linkpath && "link",
    }),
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

function paddingFor(length: number): Buffer {
  return Buffer.alloc((blockBytes - (length % blockBytes)) % blockBytes);
}
