import { limits } from "../../protocol/limits.ts";
import { digestOf } from "../blobs.ts";

let zeros: string | undefined;

/** Whether a chunk is a whole one of zeros, which need take no room on a disk. */
export function isHole(digest: string): boolean {
  zeros ??= digestOf(Buffer.alloc(limits.chunkBytes));
  return digest === zeros;
}

export function denseSize({ size, chunks }: { size: number; chunks: readonly string[] }): number {
  return size < limits.chunkBytes ? size : size - chunks.filter(isHole).length * limits.chunkBytes;
}
