import { posix } from "node:path";
import { z } from "zod";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import { outputsPath } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import { guestPaths, mountedFolders } from "../../protocol/sandbox.ts";
import { clip } from "../../protocol/text.ts";
import {
  fromTreePath,
  type TreeChange,
  type TreeEntry,
  type TreePath,
  type TreeRef,
  treeRef,
} from "../../protocol/tree.ts";
import { digestOf, digestPattern } from "../blobs.ts";
import { denseSize } from "./holes.ts";
import { ancestorsOf } from "./merge.ts";
import type { Tree, TreeReader } from "./reader.ts";
import { lengthBytes, segmentFormat } from "./segment.ts";

/**
 * Checks for trees that another installation made. A hand unpacks a tree on its host, and trusts it to be what a
 * scanner would have written: a wrong size alone would let a file's content be read as the next header of the archive.
 */

export const digest = z.string().regex(digestPattern, "must be a SHA-256 digest");
const bytesOfName = z
  .string()
  .min(1)
  .max(limits.pathCharsMax)
  .refine((text) => !text.includes("\0") && !/[\u0100-\uffff]/.test(text), "must be bytes, none of them zero");
export const treePath = bytesOfName.refine(
  (path) => path.split("/").every((name) => !/^\.{0,2}$/.test(name) && name.length <= 255),
  'must be relative, with no part that is empty, ".", ".." or over 255 bytes',
);
const mode = z.int().min(0).max(0o7777);
const mtime = z.number().min(-8.64e15).max(8.64e15);

export const treeEntry = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("folder"), mode, mtime, opaque: z.literal(true).optional() }),
  z
    .strictObject({
      type: z.literal("file"),
      mode,
      mtime,
      size: z.int().min(0).max(limits.checkpointBytesMax),
      chunks: z.array(digest),
      inode: z.number().optional(),
    })
    .refine(
      ({ size, chunks }) => chunks.length === Math.ceil(size / limits.chunkBytes),
      "has not the chunks of its size",
    ),
  z.strictObject({ type: z.literal("link"), mtime, target: bytesOfName }),
  z.strictObject({ type: z.literal("pipe"), mode, mtime }),
  z.strictObject({ type: z.literal("whiteout") }),
]) satisfies z.ZodType<TreeEntry>;

export const shownPath = (path: TreePath) => JSON.stringify(clip(fromTreePath(path), 200));

/** Each chunk of an entry, with the length that its place in the file gives it. */
export function chunksOf(entry: TreeEntry | null): [digest: string, length: number][] {
  if (entry?.type !== "file") return [];
  return entry.chunks.map((each, index) => [each, Math.min(limits.chunkBytes, entry.size - index * limits.chunkBytes)]);
}

/** So that nothing is ever written through a link. */
export function requireFolders(tree: Tree, whose: string): void {
  for (const path of tree.keys()) {
    const parent = posix.dirname(path);
    if (parent !== "." && tree.get(parent)?.type !== "folder")
      throw invalid(`${whose} holds ${shownPath(path)}, which lies in no folder.`);
  }
}

/** For a tree that came in a bundle. A chunk can be named any number of times, so a small bundle can describe any size. */
export async function requireUnpackable(reader: TreeReader, head: TreeRef): Promise<void> {
  const whose = "A checkpoint in the bundle";
  const { tree, run } = await reader.read(head);
  requireFolders(tree, whose);
  let bytes = 0;
  for (const [path, entry] of tree) {
    if (entry.type !== "file") continue;
    if (!entry.chunks.every((chunk) => run.chunks.has(chunk)))
      throw invalid(`The bundle lacks the content of ${shownPath(path)}.`);
    bytes += denseSize(entry);
  }
  if (bytes > limits.checkpointBytesMax)
    throw invalid(`${whose} is over the limit of ${limits.checkpointBytesMax} bytes.`);
}

const bound = [...mountedFolders, ...Object.values(guestPaths), outputsPath].map((path) => path.slice(1));
const boundFolders = new Set(bound.flatMap((path) => [...ancestorsOf(path), path]));

/** A hand mounts these by their paths on its host. No guest can put a link there, and so no layer from outside may. */
export function requireMountable([path, entry]: TreeChange, whose: string): void {
  const isBound = boundFolders.has(path) || (path.startsWith("mnt/") && !`/${path}`.startsWith(`${outputsPath}/`));
  if (isBound && entry && entry.type !== "folder")
    throw invalid(`${whose} has a ${entry.type} at ${shownPath(path)}, which must be a folder.`);
}

const header = z.strictObject({
  format: z.literal(segmentFormat, "is not one that this version of Drover reads"),
  nonce: z.string(),
  previous: treeRef.nullable(),
  chunks: z.array(z.tuple([digest, z.int().min(1).max(limits.chunkBytes)])),
  changes: z.array(z.tuple([treePath, treeEntry.nullable()])),
});

/** A segment's parts, once all of it has passed. `lengths` are those of the chunks met so far, and gains this one's. */
export function checkSegment(bytes: Buffer, name: string, lengths: Map<string, number>) {
  const refuse = (problem: string) => invalid(`The segment ${name} is not sound: ${problem}.`);
  let json: unknown;
  let from = lengthBytes;
  try {
    from += bytes.readUInt32BE();
    json = JSON.parse(bytes.toString("utf8", lengthBytes, from));
  } catch {
    throw refuse("it has no header");
  }
  const { data, error } = header.safeParse(json);
  if (error) throw refuse(describeProblem(error, "its header"));
  const contents = data.chunks.map(([expected, length]) => {
    const content = bytes.subarray(from, (from += length));
    if (content.length !== length || digestOf(content) !== expected)
      throw refuse(`the chunk ${expected} has another hash`);
    lengths.set(expected, length);
    return content;
  });
  if (from !== bytes.length) throw refuse("it holds more than its header lists");
  for (const change of data.changes) requireMountable(change, `The segment ${name}`);
  for (const [path, entry] of data.changes)
    if (chunksOf(entry).some(([chunk, length]) => lengths.get(chunk) !== length))
      throw refuse(`${shownPath(path)} is not made of the chunks that it names`);
  return { header: data, contents };
}
