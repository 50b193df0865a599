import { hash } from "node:crypto";

export type BlobKind = "sessions" | "files" | "skills" | "trees";

/** Where a blob lives: with the session, upload, skill or segment that it belongs to. */
export type BlobFolder = readonly [tenant: string, kind: BlobKind, owner: string, ...parts: string[]];

export const digestPattern = /^[0-9a-f]{64}$/;

/**
 * Storage for large values, named by their content. Reading or copying one that is missing fails with `ENOENT`. After
 * `Unavailable`, what was asked may or may not have been done, and can be asked again.
 */
export interface Blobs {
  /** Returns the content's digest once it is durable. */
  put(folder: BlobFolder, content: Uint8Array): Promise<string>;
  /** A range that reaches past the end gives what there is. */
  get(folder: BlobFolder, digest: string, range?: { from: number; length: number }): Promise<Buffer>;
  /** Gives another folder the same blob, durably. */
  copy(from: BlobFolder, to: BlobFolder, digest: string): Promise<void>;
  removeFolder(folder: BlobFolder): Promise<void>;
}

export function digestOf(content: Uint8Array | string): string {
  return hash("sha256", content);
}
