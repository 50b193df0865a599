import { randomUUID } from "node:crypto";
import { mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Blobs, digestOf } from "./blobs.ts";

export function folderBlobs(root: string): Blobs {
  return {
    async put(folder, content) {
      const digest = digestOf(content);
      const parent = join(root, ...folder);
      const firstMade = await mkdir(parent, { recursive: true, mode: 0o700 });
      const draft = join(parent, `${randomUUID()}.draft`);
      try {
        await writeFile(draft, content, { flush: true, mode: 0o600 });
        await rename(draft, join(parent, digest));
      } catch (error) {
        await rm(draft, { force: true });
        throw error;
      }
      // A name is durable only once its folder is, and so on up through the folders that were just made.
      const top = firstMade ? dirname(firstMade) : parent;
      for (let path = parent; ; path = dirname(path)) {
        await syncFolder(path);
        if (path === top) return digest;
      }
    },
    get: (folder, digest) => readFile(join(root, ...folder, digest)),
    removeFolder: (folder) => rm(join(root, ...folder), { recursive: true, force: true }),
  };
}

async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path, "r");
  await folder.sync();
}
