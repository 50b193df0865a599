import { hash } from "node:crypto";

/** Where a blob lives. The first part is always the tenant. */
export type BlobFolder = readonly [tenant: string, ...parts: string[]];

/** Storage for large values, named by their content. */
export interface Blobs {
  /** Returns the content's digest once it is durable. */
  put(folder: BlobFolder, content: Uint8Array): Promise<string>;
  get(folder: BlobFolder, digest: string): Promise<Buffer>;
  removeFolder(folder: BlobFolder): Promise<void>;
}

export function digestOf(content: Uint8Array | string): string {
  return hash("sha256", content);
}
