import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { lstat, mkdir, opendir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { addFile } from "../../blobs/durable.ts";
import { messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { guestUser, removeTree } from "../cell.ts";
import { remoteOf, startRclone } from "./rclone.ts";
import { listed, type Showing, type ShownVolume } from "./shown.ts";

/** Each file's path, and what changes whenever its content does. */
type Stamps = Map<string, string>;

/** Names that are not UTF-8, that a list of lines cannot hold, or that rclone would take for its own escapes. */
const unfitName = /[\p{Cc}\u2400-\u2421／‛\ufffd]|^．+$/u;

const stampsFileOf = (folder: string) => join(folder, "stamps.json");

export const hasCopy = (folder: string) => existsSync(stampsFileOf(folder));

/** Copies a volume whole, once for each making of a sandbox. What changes in the copy is then sent back. */
export async function copyVolume(showing: Showing): Promise<ShownVolume> {
  const { loan, folder } = showing;
  const source = join(folder, "files");
  if (hasCopy(folder)) {
    const stamps = JSON.parse(await readFile(stampsFileOf(folder), "utf8")) as [string, string][];
    return new CopiedVolume(showing, source, new Map(stamps));
  }
  // Only ever into a new folder: in one that a guest has had, a link could lead rclone anywhere.
  await removeTree(source);
  await mkdir(source);
  try {
    const bound = ["--max-transfer", `${limits.volumeCopyBytesMax}B`, "--cutoff-mode", "hard"];
    await run(showing, ["copy", remoteOf(loan), source, ...bound], timeoutSignal(limits.volumeCopyMs));
    if (guestUser) await promisify(execFile)("chown", ["-R", `${guestUser.uid}:${guestUser.gid}`, source]);
    const { stamps } = await survey(source);
    await saveStamps(folder, stamps);
    return new CopiedVolume(showing, source, stamps);
  } catch (error) {
    await removeTree(source);
    throw error;
  }
}

class CopiedVolume implements ShownVolume {
  readonly source: string;
  readonly isAlive = true;
  readonly needsStillness: boolean;
  isBehind = false;
  readonly #showing: Showing;
  readonly #closing = new AbortController();
  /** As of the last time that the bucket had all. */
  #stamps: Stamps;
  /** Those that the model has been told of. */
  #unfit = new Set<string>();

  constructor(showing: Showing, source: string, stamps: Stamps) {
    this.source = source;
    this.needsStillness = showing.loan.writable;
    this.#showing = showing;
    this.#stamps = stamps;
  }

  async store(): Promise<string[]> {
    const { loan, folder } = this.#showing;
    if (!loan.writable) return [];
    const over = AbortSignal.any([timeoutSignal(limits.volumeStoreMs), this.#closing.signal]);
    try {
      const { stamps, unfit } = await survey(this.source);
      const changed = [...stamps.keys()].filter((path) => stamps.get(path) !== this.#stamps.get(path));
      const removed = [...this.#stamps.keys()].filter((path) => !stamps.has(path));
      // In this order, a file that was moved is never in neither place.
      await this.#runOn(changed, ["copy", this.source, remoteOf(loan), "--no-check-dest"], over);
      await this.#runOn(removed, ["delete", remoteOf(loan)], over);
      if (changed.length + removed.length > 0) await saveStamps(folder, stamps);
      const news = unfit.filter((path) => !this.#unfit.has(path));
      [this.#stamps, this.#unfit, this.isBehind] = [stamps, new Set(unfit), false];
      return news.length > 0 ? [`A volume holds only plain files with plain names, and not: ${listed(news)}.`] : [];
    } catch (error) {
      this.isBehind = true;
      return [`The changes to ${loan.path} are not stored yet, as ${messageOf(error)}. The next call tries again.`];
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
  }

  async #runOn(paths: readonly string[], args: readonly string[], over: AbortSignal): Promise<void> {
    if (paths.length === 0) return;
    const list = join(this.#showing.folder, "list");
    await writeFile(list, paths.join("\n"));
    await run(this.#showing, [...args, "--files-from-raw", list, "--no-traverse"], over);
  }
}

async function run(showing: Showing, args: string[], over: AbortSignal): Promise<void> {
  const rclone = startRclone(showing, args);
  const stop = () => void rclone.stop();
  if (over.aborted) stop();
  over.addEventListener("abort", stop);
  const status = await rclone.ended;
  over.removeEventListener("abort", stop);
  if (status !== 0)
    throw new Error(rclone.takeCause() ?? (over.aborted ? "copying took too long" : `rclone ended with ${status}`));
}

/** Follows no link. Nothing may write to the folder meanwhile. */
async function survey(root: string): Promise<{ stamps: Stamps; unfit: string[] }> {
  const stamps: Stamps = new Map();
  const unfit: string[] = [];
  const folders = [""];
  let count = 0;
  // The loop also meets the folders that it adds.
  for (const folder of folders) {
    for await (const entry of await opendir(join(root, folder))) {
      if (++count > limits.volumeCopyFilesMax)
        throw new Error(`a copy may hold at most ${limits.volumeCopyFilesMax} files and folders`);
      const path = join(folder, entry.name);
      const stats = unfitName.test(entry.name) ? undefined : await lstat(join(root, path), { bigint: true });
      if (stats?.isDirectory()) folders.push(path);
      else if (stats?.isFile()) stamps.set(path, `${stats.ino} ${stats.size} ${stats.ctimeNs}`);
      else unfit.push(path);
    }
  }
  return { stamps, unfit };
}

function saveStamps(folder: string, stamps: Stamps): Promise<void> {
  return addFile(stampsFileOf(folder), (draft) => writeFile(draft, JSON.stringify([...stamps]), { flush: true }));
}
