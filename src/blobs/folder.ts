import { existsSync } from "node:fs";
import { link, mkdir, open, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { unless } from "../protocol/errors.ts";
import { type Blobs, digestOf } from "./blobs.ts";
import { addFile } from "./durable.ts";

/** For as long as the folder `spared` exists, a blob gets a second name there before it is removed. */
export function folderBlobs(root: string, spared?: string): Blobs {
  return {
    async put(folder, content) {
      const digest = digestOf(content);
      await addFile(join(root, ...folder, digest), (draft) => writeFile(draft, content, { flush: true, mode: 0o600 }));
      return digest;
    },
    async get(folder, digest, range) {
      if (!range) return readFile(join(root, ...folder, digest));
      await using file = await open(join(root, ...folder, digest));
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(range.length), { position: range.from });
      return buffer.subarray(0, bytesRead);
    },
    async copy(from, to, digest) {
      let drafted = "";
      await addFile(join(root, ...to, digest), (draft) => duplicate(join(root, ...from, digest), (drafted = draft)));
      // Renaming one name of a file onto another of its names leaves both.
      await rm(drafted, { force: true });
    },
    async removeFolder(folder) {
      if (spared && existsSync(spared)) await linkAll(join(root, ...folder), join(spared, ...folder));
      await rm(join(root, ...folder), { recursive: true, force: true });
    },
  };
}

/** Some shared file systems have no hard links, and the others limit how many a file has. */
async function duplicate(from: string, to: string): Promise<void> {
  const isLinked = await link(from, to).then(() => true, unless("EPERM", "ENOTSUP", "ENOSYS", "EXDEV", "EMLINK"));
  if (!isLinked) await writeFile(to, await readFile(from), { flush: true, mode: 0o600 });
}

/** Either folder may vanish meanwhile: another removal has spared the first, or nobody needs the second any more. */
async function linkAll(from: string, to: string): Promise<void> {
  const entries = await readdir(from, { withFileTypes: true }).catch(unless("ENOENT"));
  if (!entries) return;
  await mkdir(to, { recursive: true, mode: 0o700 }).catch(unless("ENOENT"));
  for (const entry of entries) {
    const paths = [join(from, entry.name), join(to, entry.name)] as const;
    await (entry.isDirectory() ? linkAll(...paths) : link(...paths).catch(unless("ENOENT", "EEXIST")));
  }
}
