import { isUtf8 } from "node:buffer";
import { ancestorsOf } from "../blobs/trees/merge.ts";
import type { Tree } from "../blobs/trees/reader.ts";
import { ApiError, invalid } from "../protocol/errors.ts";
import { guestPaths, type WorkspaceEntry } from "../protocol/sandbox.ts";
import { fromTreePath, type TreeEntry, type TreePath, toTreePath } from "../protocol/tree.ts";

/** Finding things in a stored workspace. It is a map of paths, so nothing here can reach a real file. */

/**
 * A path as the API spells it. In a name that is not UTF-8, each byte above 127 becomes NUL and two hex digits. No
 * name holds a NUL, so every other name is spelt as itself.
 */
export function spell(path: TreePath): string {
  const spelt = (name: TreePath) =>
    isUtf8(Buffer.from(name, "latin1"))
      ? fromTreePath(name)
      : name.replace(/[\x80-\xff]/g, (byte) => `\0${byte.charCodeAt(0).toString(16)}`);
  return path.split("/").map(spelt).join("/");
}

/** Takes what `spell` gives, or the path that a command in the sandbox would use. The workspace itself is `""`. */
export function parsePath(text: string): TreePath {
  const isAbsolute = text.startsWith("/") && text !== "/";
  const names = text.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..") || (isAbsolute && `/${names.shift()}` !== guestPaths.workspace))
    throw invalid(`path: must lie in ${guestPaths.workspace}, and have no ".."`);
  const [first = "", ...escaped] = toTreePath(names.join("/")).split("\0");
  if (escaped.some((piece) => !/^[89a-f][0-9a-f]/.test(piece)))
    throw invalid("path: a NUL must be followed by a byte above 127, as two hex digits");
  return (
    first + escaped.map((piece) => Buffer.from(piece.slice(0, 2), "hex").toString("latin1") + piece.slice(2)).join("")
  );
}

/** No link is followed, at the end of the path or on the way. */
export function requireEntry<Type extends "file" | "folder">(
  tree: Tree,
  path: TreePath,
  type: Type,
): TreeEntry & { type: Type } {
  const shown = (each: TreePath) => JSON.stringify(fromTreePath(each) || guestPaths.workspace);
  for (const each of [...ancestorsOf(path), path]) {
    const link = tree.get(each);
    if (link?.type === "link")
      throw invalid(`path: ${shown(each)} is a link to ${shown(link.target)}, and links are not followed`);
  }
  const entry: TreeEntry | undefined = path === "" ? { type: "folder", mode: 0, mtime: 0 } : tree.get(path);
  if (!entry) throw new ApiError(404, `The workspace has no ${shown(path)} at that point.`);
  if (entry.type !== type) throw invalid(`path: ${shown(path)} is a ${entry.type}, not a ${type}`);
  return entry as TreeEntry & { type: Type };
}

/** What lies directly in a folder: its folders and then the rest, each by the bytes of its name. `key` sorts that way. */
export function childrenOf(tree: Tree, folder: TreePath): { key: string; path: TreePath; entry: TreeEntry }[] {
  requireEntry(tree, folder, "folder");
  const prefix = folder && `${folder}/`;
  return [...tree]
    .filter(([path]) => path.startsWith(prefix) && !path.includes("/", prefix.length))
    .map(([path, entry]) => ({ key: (entry.type === "folder" ? "0" : "1") + path.slice(prefix.length), path, entry }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
}

export function nameOf(path: TreePath): string {
  return fromTreePath(path.slice(path.lastIndexOf("/") + 1));
}

export function describe({ path, entry }: { path: TreePath; entry: TreeEntry }): WorkspaceEntry[] {
  if (entry.type === "whiteout") return [];
  return [
    {
      type: entry.type,
      name: nameOf(path),
      path: spell(path),
      size_bytes: entry.type === "file" ? entry.size : null,
      mode: entry.type === "link" ? null : entry.mode.toString(8).padStart(4, "0"),
      target: entry.type === "link" ? fromTreePath(entry.target) : null,
      // A command can give a file a time that no date can hold.
      modified_at: new Date(entry.mtime).toJSON() as string | null,
    },
  ];
}
