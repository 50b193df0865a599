import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { limits } from "../../protocol/limits.ts";
import type { VolumeLoan } from "../../protocol/volumes.ts";
import { requirePipes } from "../descriptors.ts";
import type { Showing } from "./shown.ts";

/** Looked for at each use, so that a hand need not restart once it is installed. */
export function findRclone(cache: string): string | undefined {
  const folders = [join(cache, "conda", "rclone", "bin"), "/usr/local/bin", "/usr/bin"];
  return folders.map((folder) => join(folder, "rclone")).find((path) => existsSync(path));
}

export const remoteOf = ({ root }: VolumeLoan) => `volume:${root}`;

/**
 * Runs rclone until it ends, or until standard input closes, as it also does when the hand is killed. `$0` is a mount
 * point to clear away afterwards. Only `rmdir` may ever touch one: to remove its content would empty the bucket.
 */
const keeper = `
  trap '' PIPE
  exec 3<&0
  "$@" </dev/null 3<&- &
  rclone=$!
  { read -r _ <&3; kill -9 $rclone; } 2>/dev/null &
  wait $rclone; status=$?
  kill $! 2>/dev/null
  [ -z "$0" ] || { fusermount3 -uz "$0"; rmdir "$0"; } 2>/dev/null
  exit $status`;

/** What the model may be told. rclone's own words name the bucket and its server. */
const causes: readonly (readonly [RegExp, string])[] = [
  [/InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken/, "its storage refuses the credentials"],
  [/AccessDenied|Forbidden/, "its storage denies access"],
  [/NoSuchBucket/, "its bucket does not exist"],
  [/no space left|quota exceeded/, "the sandbox's disk is full"],
  [/max transfer limit/i, "it is too large to be copied"],
  [/certificate/, "its storage's certificate is not trusted"],
  [
    /timeout|refused|no such host|unreachable|reset by peer|\bEOF|broken pipe|status ?code: 5/i,
    "its storage does not answer",
  ],
];

export interface Rclone {
  /** Its exit status, or null if it could not be started. By then nothing of it is left. */
  readonly ended: Promise<number | null>;
  readonly isRunning: boolean;
  /** What has gone wrong since this was last asked, if the cause is known. */
  takeCause(): string | undefined;
  stop(): Promise<void>;
}

export function startRclone(
  { rclone: program, loan, folder }: Showing,
  args: readonly string[],
  { mountPoint = "", env = {} }: { mountPoint?: string; env?: NodeJS.ProcessEnv } = {},
): Rclone {
  const config = join(folder, "rclone.conf");
  // It is written only if it differs, as a volume must still open on a full disk.
  if (!existsSync(config) || readFileSync(config, "utf8") !== configOf(loan)) writeFileSync(config, configOf(loan));
  const flags = [
    ["--config", config, "--use-server-modtime", "--buffer-size", "4M"],
    ["--contimeout", `${limits.volumeSilenceMs}ms`, "--timeout", `${limits.volumeSilenceMs}ms`],
    ["--retries", "1", "--low-level-retries", "2"],
  ].flat();
  const child = spawn("/bin/sh", ["-c", keeper, mountPoint, program, ...args, ...flags], {
    cwd: "/",
    detached: true,
    env: { ...environmentOf(loan), ...env },
    stdio: ["pipe", "ignore", "pipe"],
  });
  requirePipes(child);
  let cause: string | undefined;
  let isRunning = true;
  createInterface(child.stderr).on("line", (line) => {
    if (/ERROR|Failed/.test(line)) cause = causes.find(([pattern]) => pattern.test(line))?.[1] ?? cause;
  });
  const ended = new Promise<number | null>((resolve) => child.on("close", resolve).on("error", () => resolve(null)));
  void ended.then(() => (isRunning = false));
  return {
    ended,
    get isRunning() {
      return isRunning;
    },
    takeCause() {
      const taken = cause;
      cause = undefined;
      return taken;
    },
    async stop() {
      child.stdin.destroy();
      await ended;
    },
  };
}

/** In a file, as rclone names its cache after any setting that it gets another way, and would forget unstored files. */
function configOf({ endpoint, region, keys }: VolumeLoan): string {
  const settings = {
    type: "s3",
    provider: endpoint ? "Other" : "AWS",
    endpoint: endpoint ? new URL(endpoint).href : "",
    region,
    env_auth: !!keys,
    no_check_bucket: true,
  };
  return ["[volume]", ...Object.entries(settings).map(([name, value]) => `${name} = ${value}`), ""].join("\n");
}

/** The keys go here, since any user can read a command line. */
function environmentOf({ keys }: VolumeLoan): NodeJS.ProcessEnv {
  return {
    PATH: "/usr/local/bin:/usr/bin:/bin",
    HOME: "/nonexistent",
    SSL_CERT_FILE: process.env.NODE_EXTRA_CA_CERTS,
    AWS_ACCESS_KEY_ID: keys?.id,
    AWS_SECRET_ACCESS_KEY: keys?.secret,
    AWS_SESSION_TOKEN: keys?.token,
    // No volume gets the role of the hand's machine.
    AWS_EC2_METADATA_DISABLED: "true",
  };
}
