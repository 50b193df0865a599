import { isUtf8 } from "node:buffer";
import { below, merged } from "../blobs/trees/merge.ts";
import type { Tree, TreeReader } from "../blobs/trees/reader.ts";
import { limits } from "../protocol/limits.ts";
import { type FileDiff, guestPaths, type WorkspaceDiff } from "../protocol/sandbox.ts";
import { fromTreePath, type Layers, layerNames, type TreeEntry } from "../protocol/tree.ts";
import { spell } from "./browse.ts";
import { Patcher } from "./patcher.ts";

/** The workspace that a sandbox with these layers sees. */
export async function workspaceOf(reader: TreeReader, layers: Layers): Promise<Tree> {
  const workspace = guestPaths.workspace.slice(1);
  const trees: Tree[] = [];
  for (const head of layerNames.flatMap((name) => layers[name] ?? [])) {
    const { tree } = await reader.read(head);
    // Nearly all of an image lies elsewhere, and need not be merged.
    trees.push(new Map(tree.entries().filter(([path]) => path.startsWith(workspace))));
  }
  return below(merged(trees), workspace);
}

/** A new time alone is no change. */
export function essenceOf(entry: TreeEntry | undefined): string {
  return JSON.stringify({ ...entry, mtime: undefined, inode: undefined });
}

function sideOf(entry: TreeEntry | undefined): FileDiff["before"] {
  if (!entry || entry.type === "whiteout") return null;
  if (entry.type === "link") return { type: "link", target: fromTreePath(entry.target) };
  const mode = entry.mode.toString(8).padStart(4, "0");
  return entry.type === "file" ? { type: "file", mode, size_bytes: entry.size } : { type: entry.type, mode };
}

export async function diffOf(reader: TreeReader, before: Tree, after: Tree): Promise<WorkspaceDiff> {
  using patcher = new Patcher();
  /** Nothing for what cannot be shown as text. */
  async function textOf(entry: TreeEntry | undefined): Promise<string | undefined> {
    if (entry?.type !== "file") return "";
    if (entry.size > limits.diffFileBytesMax) return undefined;
    const bytes = Buffer.concat(await Array.fromAsync(reader.content(entry)));
    return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : undefined;
  }

  const paths = [...new Set([...before.keys(), ...after.keys()])].filter(
    (path) => essenceOf(before.get(path)) !== essenceOf(after.get(path)),
  );
  const data: FileDiff[] = [];
  let bytes = 0;
  for (const treePath of paths.sort()) {
    if (data.length === limits.diffFilesMax || bytes > limits.pageBytesMax) break;
    const path = fromTreePath(treePath);
    const [old, next] = [before.get(treePath), after.get(treePath)];
    const [oldText, newText] = [await textOf(old), await textOf(next)];
    const nameOf = (side: string, entry: TreeEntry | undefined) =>
      entry?.type === "file" ? `${side}/${path}` : "/dev/null";
    const hasPatch = oldText !== undefined && newText !== undefined && oldText !== newText;
    const patch = hasPatch
      ? await patcher.patchOf({ name: nameOf("a", old), text: oldText }, { name: nameOf("b", next), text: newText })
      : undefined;
    data.push({
      path: spell(treePath),
      status: !old ? "added" : next ? "changed" : "removed",
      before: sideOf(old),
      after: sideOf(next),
      patch: patch ?? null,
    });
    bytes += Buffer.byteLength(patch ?? "");
  }
  return { type: "workspace_diff", data, omitted: paths.length - data.length };
}
