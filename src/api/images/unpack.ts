import { atMost, type Bytes } from "../../blobs/archives/bytes.ts";
import { type ArchiveRules, refusal } from "../../blobs/archives/check.ts";
import { decompressed } from "../../blobs/archives/compression.ts";
import { tarEntries } from "../../blobs/archives/tar.ts";
import type { Spool } from "../../blobs/spool.ts";
import { ancestorsOf } from "../../blobs/trees/merge.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { type Image, imageEnvPath } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { guestPaths, mountedFolders } from "../../protocol/sandbox.ts";
import { envScriptOf } from "./env.ts";
import { imageFormatOf, type Layout, matching, readLayout } from "./layout.ts";
import { hostPlatform, isForeignProgram } from "./platform.ts";
import { Root, type SpooledEntry } from "./root.ts";

const bytesMax = limits.imageUnpackedBytesMax;
const entriesMax = limits.archiveEntriesMax;

/** Makes one root file system of an archive, or refuses it. Nothing is kept but in the spool. */
export async function unpackImage(upload: Bytes, spool: Spool): Promise<{ root: Root; format: Image["format"] }> {
  const archive = new Root();
  const plain = atMost(bytesMax, decompressed(atMost(bytesMax, upload)));
  for (const entry of await spooled(plain, { bytesMax, entriesMax, holds: "root" }, spool)) archive.add(entry);
  const format = imageFormatOf(archive);
  const root = format === "rootfs" ? archive : await flatten(await readLayout(archive, spool), spool);
  await requireBash(root, spool);
  clearMountPoints(root);
  return { root, format };
}

async function spooled(plain: Bytes, rules: ArchiveRules, spool: Spool): Promise<SpooledEntry[]> {
  const entries: SpooledEntry[] = [];
  for await (const entry of tarEntries(plain, rules)) {
    if ((entry.path + entry.target).includes("\ufffd")) throw refusal(entry.path, "has a name that is not UTF-8");
    entries.push({ ...entry, content: await spool.add(entry.content) });
  }
  return entries;
}

async function flatten({ layers, env }: Layout, spool: Spool): Promise<Root> {
  const root = new Root();
  const left = { bytesMax, entriesMax };
  for (const [at, { content, digest }] of layers.entries()) {
    try {
      // A layer that changes nothing may have no bytes at all.
      const bytes = content.size > 0 ? decompressed(spool.read(content)) : [];
      const plain = matching(digest, "Its content", atMost(bytesMax, bytes));
      const entries = await spooled(plain, { ...left, holds: "layer" }, spool);
      left.entriesMax -= entries.length;
      left.bytesMax -= entries.reduce((sum, { size }) => sum + size, 0);
      root.addLayer(entries);
    } catch (error) {
      throw error instanceof ApiError ? new ApiError(error.status, `Layer ${at + 1}: ${error.message}`) : error;
    }
  }
  const script = await spool.add([Buffer.from(envScriptOf(env))]);
  const file = { path: imageEnvPath.slice(1), type: "file", target: "", mode: 0o644, mtime: 0 } as const;
  if (script.size > 0) root.add({ ...file, size: script.size, content: script });
  return root;
}

async function requireBash(root: Root, spool: Spool): Promise<void> {
  const bash = ["bin", "usr/bin", "usr/local/bin"].map((folder) => root.fileAt(`${folder}/bash`)).find(Boolean);
  if (!bash || !(bash.mode & 0o100)) {
    throw invalid(
      "The image has no bash to run in /bin, /usr/bin or /usr/local/bin, and a sandbox needs one. " +
        "A root file system must lie at the top of its archive: tar -C ROOT -cf FILE .",
    );
  }
  const { value: head } = await spool.read(bash.content).next();
  if (head && isForeignProgram(head))
    throw invalid(`The image's bash is for another processor, and this host needs an image for ${hostPlatform}.`);
}

/** A link in place of one of these would send a mount, or Drover's own files, somewhere else. */
function clearMountPoints(root: Root): void {
  for (const needed of [...mountedFolders, ...Object.values(guestPaths)].map((path) => path.slice(1))) {
    for (const path of [...ancestorsOf(needed), needed]) {
      const type = root.at(path)?.type ?? "folder";
      if (type !== "folder") throw invalid(`The image's /${path} is a ${type}. It must be a folder, or absent.`);
    }
  }
  for (const path of mountedFolders) root.empty(path.slice(1));
}
