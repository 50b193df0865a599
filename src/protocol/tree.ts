import { z } from "zod";

/** A tree is a set of files in the blob store: an image, an environment's packages, or a checkpoint. */

/** The first `changes` changes of a segment, on top of the tree that the segment builds on. */
export const treeRef = z.object({ segment: z.string().regex(/^[0-9a-f]{64}$/), changes: z.int().min(0) });
export type TreeRef = z.infer<typeof treeRef>;

/** A sandbox's layers, lowest first. With no image, the base is the host's system folders. */
export const layerNames = ["image", "packages", "own"] as const;
/** Those that a sandbox does not write. */
export const lowerNames = ["image", "packages"] as const;
export type LayerName = (typeof layerNames)[number];

export const layers = z.partialRecord(z.enum(layerNames), treeRef);
export type Layers = z.infer<typeof layers>;

/**
 * A path from the sandbox's root, with no leading slash. Names on Linux are bytes and need not be UTF-8, so each
 * character here stands for one byte.
 */
export type TreePath = string;

export const toTreePath = (text: string): TreePath => Buffer.from(text).toString("latin1");
export const fromTreePath = (path: TreePath): string => Buffer.from(path, "latin1").toString();

/** Times are milliseconds since 1970, with a fraction. */
export type TreeEntry = Readonly<
  /** An opaque folder hides what lower layers have in it. */
  | { type: "folder"; mode: number; mtime: number; opaque?: true }
  /** `chunks` are digests. Files of one tree that are alike in all, `inode` included, are hard links. */
  | { type: "file"; mode: number; mtime: number; size: number; chunks: readonly string[]; inode?: number }
  | { type: "link"; mtime: number; target: TreePath }
  | { type: "pipe"; mode: number; mtime: number }
  /** Hides what lower layers have at its path. */
  | { type: "whiteout" }
>;

/** Null removes that one path. */
export type TreeChange = readonly [path: TreePath, entry: TreeEntry | null];

/** A sandbox's own layer as it was after a call. `left_out` names some of the paths that were past a limit. */
export type Captured = Readonly<{ tree: TreeRef; left_out?: string[] } | { problem: string }>;
