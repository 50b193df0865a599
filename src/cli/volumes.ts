import { spawnSync } from "node:child_process";
import { lackOfFuse } from "../hand/volumes/mounted.ts";
import { findRclone } from "../hand/volumes/rclone.ts";
import { installProgram } from "../host/install.ts";
import { cacheDir } from "../host/programs.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Finding } from "./diagnose.ts";

/** Failing that it says how, and goes on: `examineVolumes` tells what the host can then do. */
export async function installVolumes(env: NodeJS.ProcessEnv, say: (line: string) => void): Promise<void> {
  const complain = (error: unknown) => say(messageOf(error));
  // Debian's rclone is too old to mount with.
  await installProgram({ program: "rclone", conda: "rclone" }, env, say)
    .catch(() => installProgram({ program: "rclone", apt: "rclone" }, env, say))
    .catch(complain);
  await installProgram({ program: "fusermount3", apt: "fuse3" }, env, say).catch(complain);
}

/** How a hand on this host would show a volume. */
export function examineVolumes(env: NodeJS.ProcessEnv): Finding {
  const subject = "Volumes";
  const rclone = findRclone(cacheDir(env));
  if (!rclone) {
    const detail = "rclone is not in /usr/bin, /usr/local/bin or Drover's cache";
    return { subject, works: false, detail, remedy: "drover setup --volumes" };
  }
  const printed = spawnSync(rclone, ["version"], { encoding: "utf8", env: {} }).stdout;
  const version = /v(\d+\.\d+)/.exec(printed)?.[1] ?? "of an unknown version";
  const isOld = version.localeCompare("1.68", "en", { numeric: true }) < 0;
  const lack = lackOfFuse() ?? (isOld ? `rclone ${version} is older than 1.68` : undefined);
  return {
    subject,
    works: true,
    detail: lack ? `copied whole, as ${lack}` : `mounted with FUSE, by rclone ${version}`,
  };
}
