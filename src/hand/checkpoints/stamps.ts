import { once } from "node:events";
import { lstatSync, type Stats } from "node:fs";
import { isMainThread, MessageChannel, type MessagePort, parentPort, Worker } from "node:worker_threads";
import { limits } from "../../protocol/limits.ts";

/** While these stay the same, so does a file, and so do the names in a folder. */
export interface Stamp {
  ino: number;
  ctime: number;
}

export function isSame(stamp: Stamp, stats: Stats): boolean {
  return stamp.ctime === stats.ctimeMs && stamp.ino === stats.ino;
}

export function isUnchanged(file: Stamp & { location: string }): boolean {
  try {
    const stats = lstatSync(file.location, { throwIfNoEntry: false });
    return !!stats && isSame(file, stats);
  } catch {
    // A folder above it is closed, or is now something else.
    return false;
  }
}

interface Question {
  /** Joined by NUL, as one string crosses to a thread far quicker than many. */
  readonly paths: string;
  readonly stamps: Float64Array;
  readonly reply: MessagePort;
}

let helper: { worker: Worker; idle: NodeJS.Timeout } | undefined;

/** Says of each file whether it is the same, from a second thread. A scan of a large layer is nearly all waiting for `lstat`. */
export async function compareAside(files: readonly (Stamp & { location: string })[]): Promise<Uint8Array> {
  if (!helper) {
    const worker = new Worker(import.meta.filename).on("error", () => {});
    const end = () => {
      helper = undefined;
      void worker.terminate();
    };
    worker.unref();
    helper = { worker, idle: setTimeout(end, limits.scanThreadIdleMs).unref() };
  }
  helper.idle.refresh();
  const stamps = new Float64Array(2 * files.length);
  for (const [index, { ino, ctime }] of files.entries()) [stamps[2 * index], stamps[2 * index + 1]] = [ino, ctime];
  const { port1, port2: reply } = new MessageChannel();
  const question: Question = { paths: files.map(({ location }) => location).join("\0"), stamps, reply };
  helper.worker.postMessage(question, [reply]);
  // If the thread is gone, nothing is known to be the same, and the scan looks for itself.
  const [same] = await Promise.race([once(port1, "message"), once(port1, "close").then(() => [new Uint8Array()])]);
  port1.close();
  return same as Uint8Array;
}

function answer({ paths, stamps, reply }: Question): void {
  const fileAt = (location: string, index: number) => ({
    location,
    ino: stamps[2 * index] ?? 0,
    ctime: stamps[2 * index + 1] ?? 0,
  });
  reply.postMessage(Uint8Array.from(paths.split("\0"), (path, index) => Number(isUnchanged(fileAt(path, index)))));
}

if (!isMainThread) parentPort?.on("message", answer);
