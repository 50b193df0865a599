import { execFile } from "node:child_process";
import { closeSync, existsSync, openSync, readdirSync, statSync } from "node:fs";
import { mkdir, open, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { limits } from "../../protocol/limits.ts";
import { diskOf } from "../cell.ts";
import { succeeds } from "./kernel-files.ts";

/** A disk of a fixed size: ext4 in a sparse file. The mount lies in the hand's own namespace, and goes with it. */

const programFolders = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/** It is named after the folder that it is mounted on. */
const imageOf = (folder: string) => join(folder, "volume.img");

const run = (program: string, ...args: string[]) =>
  promisify(execFile)(program, args, { env: { PATH: programFolders.join(":") }, timeout: limits.diskToolMs });

export function canMountDisks(): boolean {
  const installed = (name: string) => programFolders.some((folder) => existsSync(join(folder, name)));
  return (
    process.getuid?.() === 0 &&
    ["mkfs.ext4", "e2fsck", "losetup", "mount", "umount"].every(installed) &&
    succeeds(() => closeSync(openSync("/dev/loop-control", "r+")))
  );
}

export const hasImage = (folder: string) => existsSync(imageOf(folder));

/** A mount would hide the files of a disk that began as a plain folder. */
export const isBlank = (folder: string) => !existsSync(diskOf(folder)) || readdirSync(diskOf(folder)).length === 0;

export async function makeImage(folder: string, bytes: number): Promise<void> {
  await mkdir(folder, { recursive: true });
  const draft = `${imageOf(folder)}.new`;
  {
    await using file = await open(draft, "w", 0o600);
    await file.truncate(bytes);
  }
  // A journal would take a quarter of a small disk. The reserve lets the hand write when the guest has filled it.
  const layout = ["-b", "4096", "-i", "8192", "-m", "1", "-O", "^has_journal,^resize_inode"];
  await run("mkfs.ext4", "-q", "-F", ...layout, "-E", "lazy_itable_init=1,nodiscard", draft);
  await rename(draft, imageOf(folder));
}

export async function mountImage(folder: string, { check }: { check: boolean }): Promise<void> {
  const point = diskOf(folder);
  await mkdir(point, { recursive: true });
  if (isMounted(point)) return;
  // It has work to do only if the machine went down. If it cannot mend the disk, the mount says so.
  if (check && (await isLetGo(imageOf(folder)))) await run("e2fsck", "-p", imageOf(folder)).catch(() => {});
  await run("mount", "-n", "-t", "ext4", "-o", "loop,nosuid,nodev,discard,noinit_itable", imageOf(folder), point);
}

export async function unmountImage(folder: string): Promise<void> {
  // Lazily, as a guest that has been killed may not have let go yet. The loop device frees itself.
  if (isMounted(diskOf(folder))) await run("umount", "-n", "-l", diskOf(folder));
}

/** A killed hand's mount may still be writing. If it stays, `mount` shares its loop device, which is safe. */
async function isLetGo(image: string): Promise<boolean> {
  for (const deadline = Date.now() + limits.killGraceMs; Date.now() < deadline; await setTimeout(limits.quotaLookMs)) {
    if (!(await run("losetup", "--associated", image)).stdout) return true;
  }
  return false;
}

function isMounted(path: string): boolean {
  return existsSync(path) && statSync(path).dev !== statSync(dirname(path)).dev;
}
