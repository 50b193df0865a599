import { accessSync, constants, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { open, readdir, readFile } from "node:fs/promises";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { unless } from "../../protocol/errors.ts";
import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { VolumeLoan } from "../../protocol/volumes.ts";
import { guestUser } from "../cell.ts";
import { type Rclone, remoteOf, startRclone } from "./rclone.ts";
import { listed, type Showing, type ShownVolume } from "./shown.ts";

/** Why this process cannot mount with FUSE, if a quick look can tell. */
export function lackOfFuse(): string | undefined {
  try {
    accessSync("/dev/fuse", constants.R_OK | constants.W_OK);
  } catch {
    return "this user cannot open /dev/fuse";
  }
  const hasHelper = ["/usr/local/bin", "/usr/bin", "/bin"].some((folder) => existsSync(join(folder, "fusermount3")));
  return hasHelper ? undefined : "fusermount3 is not installed";
}

const controlSocket = "control.sock";

export interface Cache {
  /** For what is read of a read-only volume. It does not count against the sandbox's disk. */
  readonly folder: string;
  /** What stored files are trimmed to. */
  readonly bytes: number;
}

/** Mounts a volume, so that a file is loaded when it is read. Nothing, if this host turns out to be unable to. */
export async function mountVolume(showing: Showing, cache: Cache): Promise<ShownVolume | undefined> {
  const { loan, folder } = showing;
  // Not among the hand's folders, where whoever removed those would remove the bucket's content too.
  const point = realpathSync(mkdtempSync(join(tmpdir(), "drover-volume-")));
  const owner = guestUser ? ["--allow-other", "--uid", `${guestUser.uid}`, "--gid", `${guestUser.gid}`] : [];
  // A socket's path may be only 107 bytes long, so it is reached through its folder's descriptor.
  const handle = await open(folder);
  const socket = `/proc/${process.pid}/fd/${handle.fd}/${controlSocket}`;
  rmSync(socket, { force: true });
  const args = [
    ["mount", remoteOf(loan), point, "--devname", "volume", ...owner, "--default-permissions", "--umask", "077"],
    // Writes must count against the disk. Reads in the same cache would too, and one large file would fill it.
    loan.writable
      ? ["--vfs-cache-mode", "writes", "--cache-dir", folder]
      : ["--vfs-cache-mode", "full", "--cache-dir", cache.folder, "--read-only"],
    ["--vfs-cache-max-size", `${cache.bytes}B`],
    // Not at once: a file that is renamed during its upload can end up under both names.
    ["--vfs-write-back", `${limits.volumeWriteBackMs}ms`, "--vfs-cache-poll-interval", "2s", "--vfs-fast-fingerprint"],
    ["--dir-cache-time", `${limits.volumeListingMs}ms`, "--poll-interval", "0"],
    ["--rc", "--rc-addr", `unix://${socket}`],
  ].flat();
  // From 1.74 on, rclone hurries an upload or forgets a listing only for a caller who has signed in.
  const login = { RCLONE_RC_USER: "hand", RCLONE_RC_PASS: randomText(32) };
  const control = { socketPath: socket, auth: `${login.RCLONE_RC_USER}:${login.RCLONE_RC_PASS}` };
  const rclone = startRclone(showing, args, { mountPoint: point, env: login });
  void rclone.ended.then(() => handle.close());
  // The hand never looks into the mount itself, as that could hang it.
  const isMounted = () => readFileSync("/proc/self/mountinfo", "utf8").includes(` ${point} `);
  const deadline = Date.now() + limits.volumeMountMs;
  while (rclone.isRunning && !isMounted() && Date.now() < deadline) await setTimeout(limits.volumeLookMs);
  const isLate = rclone.isRunning && !isMounted();

  // An rclone before 1.68 cannot say what it has yet to upload, and answers with an error.
  const { queue } = await ask<Queue>(control, "vfs/queue");
  const { diskCache } = await ask<{ diskCache: { pathMeta: string } }>(control, "vfs/stats");
  if (!isLate && queue && diskCache) {
    const volume = new MountedVolume({ loan, rclone, point, control, records: diskCache.pathMeta });
    // What an earlier rclone left unstored is not listed until the bucket has it.
    if (queue.length > 0) await volume.store().then(() => ask(control, "vfs/forget"));
    return volume;
  }
  await rclone.stop();
  const cause = rclone.takeCause();
  if (isLate || cause) throw new Error(cause ?? "it was not mounted in time");
  return undefined;
}

interface Queue {
  readonly queue: readonly { id: number; tries: number; uploading: boolean }[];
}

/** The way to a running rclone's methods. */
interface Control {
  readonly socketPath: string;
  readonly auth: string;
}

interface Mount {
  readonly loan: VolumeLoan;
  readonly rclone: Rclone;
  readonly point: string;
  readonly control: Control;
  /** The folder in which rclone keeps a record for each file of its cache. */
  readonly records: string;
}

/** rclone keeps a written file in its cache, uploads it once it is closed, and takes that up again after a restart. */
class MountedVolume implements ShownVolume {
  readonly source: string;
  readonly needsStillness = false;
  isBehind = false;
  readonly #mount: Mount;

  constructor(mount: Mount) {
    this.source = mount.point;
    this.#mount = mount;
  }

  get isAlive(): boolean {
    return this.#mount.rclone.isRunning;
  }

  async store(): Promise<string[]> {
    const { loan, rclone } = this.#mount;
    const unstored = loan.writable ? await this.#awaitUploads() : [];
    const cause = this.isAlive ? rclone.takeCause() : "its mount ended, so the next call restarts the sandbox";
    this.isBehind = unstored.length > 0;
    if (!this.isBehind) return cause ? [`An access to the volume at ${loan.path} failed, as ${cause}.`] : [];
    const why = cause ?? "they are still open, or still on their way";
    return [`These files of ${loan.path} are not stored yet, as ${why}: ${listed(unstored)}. Storing them goes on.`];
  }

  close(): Promise<void> {
    return this.#mount.rclone.stop();
  }

  /** Gives each upload one try, at once. Returns the files that are still not stored when waiting has no more point. */
  async #awaitUploads(): Promise<string[]> {
    const { control } = this.#mount;
    const deadline = Date.now() + limits.volumeStoreMs;
    const failuresBefore = new Map<number, number>();
    for (let activeAt = Date.now(); this.isAlive && Date.now() < deadline; await setTimeout(limits.volumeLookMs)) {
      let isActive = false;
      for (const { id, tries, uploading } of (await ask<Queue>(control, "vfs/queue")).queue ?? []) {
        const failures = uploading ? tries - 1 : tries;
        if (!failuresBefore.has(id) && Date.now() < deadline) {
          failuresBefore.set(id, failures);
          await ask(control, "vfs/queue-set-expiry", { id, expiry: 0 });
        }
        isActive ||= failures === failuresBefore.get(id);
      }
      if (isActive) {
        activeAt = Date.now();
        continue;
      }
      // The kernel reports a file's closing a moment after its process has ended, so an empty queue proves nothing.
      const isOver = Date.now() - activeAt > limits.volumeClosingMs;
      const unstored = await this.#unstored();
      if (unstored.length === 0 || isOver) return unstored;
    }
    return this.#unstored();
  }

  /** rclone marks a file's record as dirty before the first write to it returns, and until its upload has. */
  async #unstored(): Promise<string[]> {
    const { records } = this.#mount;
    const unstored: string[] = [];
    const folders = [records];
    // The loop also meets the folders that it adds. rclone may remove any of them meanwhile.
    for (const folder of folders) {
      for (const entry of (await readdir(folder, { withFileTypes: true }).catch(unless("ENOENT"))) ?? []) {
        const path = join(folder, entry.name);
        if (entry.isDirectory()) folders.push(path);
        const record = entry.isFile() ? await readFile(path, "utf8").catch(unless("ENOENT")) : undefined;
        // One that is just being written says neither.
        if (record !== undefined && !/"Dirty": ?false/.test(record)) unstored.push(relative(records, path));
      }
    }
    return unstored;
  }
}

/** Calls a method of rclone's. The reply is empty if it does not answer. */
function ask<Reply>(control: Control, method: string, body = {}): Promise<Partial<Reply>> {
  const signal = timeoutSignal(limits.volumeSilenceMs);
  const headers = { "content-type": "application/json" };
  return new Promise<unknown>((resolve, reject) =>
    request({ ...control, path: `/${method}`, method: "POST", headers, signal, agent: false })
      .on("response", (reply) => resolve(json(reply)))
      .on("error", reject)
      .end(JSON.stringify(body)),
  ).then(
    (reply) => reply as Partial<Reply>,
    () => ({}),
  );
}
