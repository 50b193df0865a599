import { randomUUID } from "node:crypto";
import { link, mkdir, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type BlobFolder, type Blobs, digestOf } from "./blobs.ts";

export function folderBlobs(root: string): Blobs {
  async function add(folder: BlobFolder, digest: string, write: (draft: string) => Promise<void>): Promise<void> {
    const parent = join(root, ...folder);
    const firstMade = await mkdir(parent, { recursive: true, mode: 0o700 });
    const draft = join(parent, `${randomUUID()}.draft`);
    try {
      await write(draft);
      await rename(draft, join(parent, digest));
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
    // A name is durable only once its folder is, and so on up through the folders that were just made.
    const top = firstMade ? dirname(firstMade) : parent;
    for (let path = parent; ; path = dirname(path)) {
      await syncFolder(path);
      if (path === top) return;
    }
  }

  return {
    async put(folder, content) {
      const digest = digestOf(content);
      await add(folder, digest, (draft) => writeFile(draft, content, { flush: true, mode: 0o600 }));
      return digest;
    },
    async get(folder, digest, range) {
      if (!range) return readFile(join(root, ...folder, digest));
      await using file = await open(join(root, ...folder, digest));
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(range.length), { position: range.from });
      return buffer.subarray(0, bytesRead);
    },
    copy: (from, to, digest) => add(to, digest, (draft) => link(join(root, ...from, digest), draft)),
    removeFolder: (folder) => rm(join(root, ...folder), { recursive: true, force: true }),
  };
}

async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path, "r");
  await folder.sync();
}
