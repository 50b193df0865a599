import { existsSync } from "node:fs";
import { open, readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { LRUCache } from "lru-cache";
import { type BlobFolder, digestPattern } from "../blobs/blobs.ts";
import type { BundleFile } from "../blobs/bundle/format.ts";
import { unless } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { type Layout, names } from "./layout.ts";

/**
 * Reading blobs beside a server that may be removing them. It spares each one before it removes it, so a look at the
 * blobs and then at the spared ones, in that order, misses none.
 */

export function hasBlob({ blobs, spared }: Layout, path: string): boolean {
  return existsSync(join(blobs, path)) || existsSync(join(spared, path));
}

/** All that these folders hold. A blob that several share on disk, such as a skill's, is given once and then linked. */
export async function* blobsIn(layout: Layout, folders: Iterable<BlobFolder>): AsyncGenerator<BundleFile> {
  const firstPaths = new LRUCache<string, string>({ max: limits.backupLinksRemembered });
  for (const folder of folders) {
    for await (const blob of pathsBelow(layout, join(...folder))) {
      await using file =
        (await open(join(layout.blobs, blob)).catch(unless("ENOENT"))) ??
        (await open(join(layout.spared, blob)).catch(unless("ENOENT")));
      // Its removal was under way before the backup began, so no row needs it.
      if (!file) continue;
      const { size, ino, nlink } = await file.stat();
      const [path, identity] = [join(names.blobs, blob), `${ino} ${basename(blob)}`];
      const sameAs = firstPaths.get(identity);
      if (!sameAs && nlink > 1) firstPaths.set(identity, path);
      const reading = { autoClose: false, highWaterMark: Math.min(size + 1, limits.bundleChunkBytes) };
      yield sameAs ? { path, sameAs } : { path, size, content: file.createReadStream(reading) };
    }
  }
}

/** The blobs in a folder and those inside it, as paths from the top of the blob store. */
export async function* pathsBelow(layout: Layout, folder: string): AsyncGenerator<string> {
  const list = async (root: string) =>
    (await readdir(join(root, folder), { withFileTypes: true }).catch(unless("ENOENT"))) ?? [];
  const entries = [...(await list(layout.blobs)), ...(await list(layout.spared))];
  for (const [name, entry] of new Map(entries.map((each) => [each.name, each]))) {
    if (entry.isDirectory()) yield* pathsBelow(layout, join(folder, name));
    else if (digestPattern.test(name)) yield join(folder, name);
  }
}
