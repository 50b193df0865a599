import { atMost } from "../../blobs/archives/bytes.ts";
import { refusal } from "../../blobs/archives/check.ts";
import { decompressed, formatOf, headBytes } from "../../blobs/archives/compression.ts";
import { follow } from "../../blobs/archives/links.ts";
import { tarEntries } from "../../blobs/archives/tar.ts";
import { zipEntries } from "../../blobs/archives/zip.ts";
import { limits } from "../../protocol/limits.ts";

export interface SkillFile {
  readonly name: string;
  readonly content: Buffer;
}

const rules = { bytesMax: limits.skillBytesMax, entriesMax: limits.skillEntriesMax, holds: "folder" } as const;

export function isArchive({ name, content }: SkillFile): boolean {
  return name.endsWith(".zip") || formatOf(content.subarray(0, headBytes)) !== undefined;
}

/** The files in a skill's archive. A skill holds nothing else, so a link becomes a copy of its file. */
export async function filesIn({ name, content: archive }: SkillFile): Promise<SkillFile[]> {
  const isZip = name.endsWith(".zip") || formatOf(archive.subarray(0, headBytes)) === "zip";
  const entries = isZip
    ? zipEntries(archive, rules)
    : tarEntries(atMost(limits.archiveBytesMax, decompressed([archive])), rules);
  const files = new Map<string, Buffer>();
  const links = new Map<string, string>();
  for await (const { path, type, target, content } of entries) {
    if (type === "pipe") throw refusal(path, "is a pipe");
    if (type === "link") links.set(path, target);
    const bytes =
      type === "file" ? Buffer.concat(await Array.fromAsync(content)) : type === "hard link" && files.get(target);
    if (bytes) files.set(path, bytes);
  }
  for (const path of links.keys()) {
    const end = follow(path, (step) => links.get(step));
    const bytes = typeof end === "string" ? undefined : files.get(end.path);
    if (!bytes) throw refusal(path, "is a link, and not to a file");
    files.set(path, bytes);
  }
  return [...files].map(([path, content]) => ({ name: path, content }));
}
