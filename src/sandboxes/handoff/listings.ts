import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { digestOf } from "../../blobs/blobs.ts";
import {
  chunksOf,
  requireFolders,
  requireMountable,
  shownPath,
  treeEntry,
  treePath,
} from "../../blobs/trees/foreign.ts";
import { denseSize } from "../../blobs/trees/holes.ts";
import type { Tree, TreeReader } from "../../blobs/trees/reader.ts";
import { describeProblem } from "../../protocol/errors.ts";
import type { HandoffExtent, Listing, TreeName } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import { type Layers, lowerNames, type TreeEntry, type TreePath } from "../../protocol/tree.ts";
import { workspaceOf } from "../diff.ts";
import { refused } from "./parts.ts";

/** A tree travels as its listing, a line of JSON for each path, and the chunks that the listing names. */

export type Trees = { workspace: Tree } & Partial<Record<TreeName, Tree>>;

/** All that a handoff of these layers shows. The home folder and every shell's variables stay behind. */
export async function treesOf(reader: TreeReader, layers: Layers, extent: HandoffExtent): Promise<Trees> {
  const trees: Trees = { workspace: await workspaceOf(reader, layers) };
  for (const name of extent === "environment" ? lowerNames : []) {
    const tree = layers[name] && (await reader.read(layers[name])).tree;
    if (tree) trees[name] = new Map([...tree].filter(([path]) => !`/${path}`.startsWith(`${guestPaths.state}/`)));
  }
  return trees;
}

/** The same tree always gives the same bytes. */
export function listingOf(tree: Tree): Listing & { bytes: Buffer } {
  const lines = [...tree.keys()].sort().map((path) => `${JSON.stringify([path, tree.get(path)])}\n`);
  const bytes = Buffer.from(lines.join(""));
  return { digest: digestOf(bytes), size: bytes.length, bytes };
}

/** The length of each chunk that these trees name. */
export function chunksIn(...trees: Tree[]): Map<string, number> {
  const chunks = new Map<string, number>();
  for (const tree of trees)
    for (const entry of tree.values()) for (const [digest, length] of chunksOf(entry)) chunks.set(digest, length);
  return chunks;
}

/** `bytes` is what it takes on a disk. */
export function totalsOf(tree: Tree): { files: number; bytes: number } {
  const files = [...tree.values()].filter((entry) => entry.type === "file");
  return { files: files.length, bytes: files.reduce((sum, file) => sum + denseSize(file), 0) };
}

const line = z.tuple([treePath, treeEntry]);

/** Another installation's listing. No file of it may lend its owner's rights to whoever runs it. */
export async function parseListing(bytes: Buffer, name: TreeName): Promise<Tree> {
  const whose = `The handoff's ${name}`;
  const tree = new Map<TreePath, TreeEntry>();
  const lengths = new Map<string, number>();
  for (const [index, text] of bytes.toString().split("\n").slice(0, -1).entries()) {
    const { data, error } = line.safeParse(jsonOf(text));
    if (error) throw refused(`line ${index + 1} of its ${name} is malformed: ${describeProblem(error, "the line")}`);
    const [path, entry] = data;
    const hides = entry.type === "whiteout" || (entry.type === "folder" && entry.opaque);
    if (tree.has(path) || (hides && name !== "packages"))
      throw refused(`its ${name} cannot hold ${shownPath(path)} so`);
    if (name !== "workspace") requireMountable(data, whose);
    for (const [digest, length] of chunksOf(entry))
      if ((lengths.get(digest) ?? length) === length) lengths.set(digest, length);
      else throw refused(`its ${name} gives the blob ${digest} two lengths`);
    tree.set(path, entry.type === "file" ? { ...entry, mode: entry.mode & 0o1777 } : entry);
    if (index % limits.handoffBatchBlobsMax === 0) await setImmediate();
  }
  requireFolders(tree, whose);
  return tree;
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
