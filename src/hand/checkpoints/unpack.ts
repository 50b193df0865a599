import { spawn } from "node:child_process";
import { once } from "node:events";
import { open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { opaqueAttribute } from "../../blobs/trees/overlay.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { guestUser, makeGuestFolder } from "../cell.ts";
import { requirePipes } from "../descriptors.ts";

const flags = [
  "--preserve-permissions",
  "--no-same-owner",
  "--warning=no-timestamp",
  "--xattrs",
  `--xattrs-include=${opaqueAttribute}`,
];

/** Unpacks an archive that the server has made of a tree, into a new folder that no guest has yet seen. */
export async function unpack(archive: string, folder: string): Promise<void> {
  makeGuestFolder(folder);
  await using file = await open(archive);
  const tar = spawn("tar", ["-x", ...flags, "-C", folder], {
    cwd: "/",
    env: { PATH: "/usr/bin:/bin", LC_ALL: "C" },
    stdio: [file.fd, "ignore", "pipe"],
    timeout: limits.commandMs,
    ...guestUser,
  });
  requirePipes(tar);
  const [complaint, [status]] = await Promise.all([text(tar.stderr as Readable), once(tar, "close")]);
  // Some losses, such as that of an attribute, are only warnings to tar.
  if (status !== 0 || complaint)
    throw new Error(`its files could not be unpacked (${clip(complaint.trim(), 500) || "it took too long"})`);
}
