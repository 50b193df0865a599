import { randomUUID } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";

/** Makes a file appear whole or not at all, with the folders above it. `write` must flush what it writes. */
export async function addFile(path: string, write: (draft: string) => Promise<void>): Promise<void> {
  const parent = dirname(path);
  const firstMade = await mkdir(parent, { recursive: true, mode: 0o700 });
  const draft = join(parent, `${randomUUID()}.draft`);
  try {
    await write(draft);
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
  // A name is durable only once its folder is, and so on up through the folders that were just made.
  const top = firstMade ? dirname(firstMade) : parent;
  for (let folder = parent; ; folder = dirname(folder)) {
    await syncFolder(folder);
    if (folder === top) return;
  }
}

export async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path, "r");
  await folder.sync();
}
