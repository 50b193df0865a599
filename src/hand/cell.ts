import { execFile } from "node:child_process";
import { chmodSync, chownSync, existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { guestPaths } from "../protocol/sandbox.ts";
import type { Cell } from "./drivers/driver.ts";

/**
 * Started by root, a sandbox's user would be root on the host, whatever it is called inside. So root starts them as
 * this id, which Debian reserves and gives to no account.
 */
export const guestUser = process.getuid?.() === 0 ? { uid: 65533, gid: 65533 } : undefined;

/** The part of a cell's folder that counts against its disk quota. Existing data folders have it under this name. */
export const diskOf = (folder: string) => join(folder, "volume");

export function cellAt(folder: string, parts: Omit<Cell, "folder" | "files" | "work">): Cell {
  return { ...parts, folder, files: join(diskOf(folder), "files"), work: join(diskOf(folder), "work") };
}

/** Makes a folder, and any above it, as the guest's own. No guest may have had a say in that path. */
export function makeGuestFolder(path: string): void {
  if (existsSync(path)) return;
  makeGuestFolder(dirname(path));
  mkdirSync(path);
  if (guestUser) chownSync(path, guestUser.uid, guestUser.gid);
}

/** Makes the folders that a driver expects. On an image the guest can replace any but its mounts, so those come from below. */
export function prepareCell({ files, work, image, packages, mounts }: Cell): void {
  for (const path of image ? [""] : Object.values(guestPaths)) {
    makeGuestFolder(join(files, path));
    if (image ?? packages) makeGuestFolder(join(work, path));
  }
  for (const { path } of mounts) {
    makeGuestFolder(join(files, path));
    // The guest may have closed it, and the hand must still get in.
    chmodSync(join(files, path), 0o755);
  }
}

/** A guest can leave folders that even their owner may not enter, nested deeper than any path can name. */
export async function removeTree(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  await promisify(execFile)("sh", ["-c", 'rm -rf -- "$0" || { chmod -R u+rwX -- "$0"; rm -rf -- "$0"; }', folder]);
}
