import { createHash } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { type FileHandle, mkdir, open, rename, rm, statfs } from "node:fs/promises";
import { dirname } from "node:path";
import type { Fetch } from "../../net/fetch.ts";
import { type HubFile, networkReason } from "./hub.ts";
import { localLimits } from "./limits.ts";
import { megabytes, showProgress } from "./progress.ts";

export interface DownloadOptions {
  readonly fetch: Fetch;
  readonly signal?: AbortSignal;
  readonly progress?: NodeJS.WritableStream;
}

/**
 * `path` appears only once it is whole and verified. A download that breaks off is resumed by the next call.
 * Several processes may download at once with no lock, since they write the same bytes at the same offsets.
 */
export async function download(source: HubFile, path: string, options: DownloadOptions): Promise<void> {
  const folder = dirname(path);
  const partialPath = `${path}.${source.sha256}.partial`;
  const diskFull = () =>
    new Error(`the disk that holds ${folder} has no room for the model's ${megabytes(source.bytes)} MB`);
  try {
    await mkdir(folder, { recursive: true });
    await using partial = await open(partialPath, constants.O_RDWR | constants.O_CREAT, 0o644);
    const { size } = await partial.stat();
    const { bavail, bsize } = await statfs(folder);
    if (bavail * bsize < source.bytes - size) throw diskFull();
    if (size < source.bytes) await receive(source, partial, size, options);
    if ((await sha256Of(partial, options.signal)) !== source.sha256) {
      await rm(partialPath, { force: true });
      throw new Error(`the download of ${source.url} does not match the hub's SHA-256, and was discarded`);
    }
    await partial.sync();
    await rename(partialPath, path);
  } catch (error) {
    // Another process finished first.
    if (existsSync(path)) return;
    const { code } = error as NodeJS.ErrnoException;
    throw code === "ENOSPC" || code === "EDQUOT" ? diskFull() : error;
  }
}

async function receive(source: HubFile, partial: FileHandle, bytesHeld: number, options: DownloadOptions) {
  const progress = options.progress && (await showProgress(options.progress, bytesHeld, source.bytes));
  let end = 0;
  try {
    for await (const { offset, chunk } of chunksFrom(source.url, bytesHeld, options)) {
      end = offset + chunk.length;
      if (end > source.bytes) throw new Error(`${source.url} is longer than the ${source.bytes} bytes it should be`);
      // A write is cut short, with no error, by the last free block. The next one gives the reason.
      for (let done = 0; done < chunk.length; ) {
        done += (await partial.write(chunk, done, chunk.length - done, offset + done)).bytesWritten;
      }
      progress?.update(end);
    }
  } finally {
    progress?.stop();
  }
  if (end < source.bytes) throw brokeOff(source.url, "it ended early");
}

async function* chunksFrom(url: string, start: number, { fetch, signal: stop }: DownloadOptions) {
  const stallMs = localLimits.downloadStallMs;
  const request = new AbortController();
  const stall = setTimeout(() => request.abort(new Error(`no data came for ${stallMs / 1000} s`)), stallMs);
  try {
    const response = await fetch(url, {
      headers: { "accept-encoding": "identity", ...(start > 0 && { range: `bytes=${start}-` }) },
      signal: AbortSignal.any([request.signal, ...(stop ? [stop] : [])]),
    });
    if (!response.ok) throw new Error(`the hub answered ${response.status}`);
    // A server that ignores the range sends the whole file.
    let offset = response.status === 206 ? start : 0;
    for await (const chunk of response.body ?? []) {
      stall.refresh();
      yield { offset, chunk: chunk as Uint8Array };
      offset += chunk.length;
    }
  } catch (error) {
    throw brokeOff(url, networkReason(error as Error));
  } finally {
    clearTimeout(stall);
    request.abort();
  }
}

function brokeOff(url: string, reason: string): Error {
  return new Error(`the download of ${url} broke off (${reason}), and the next try resumes it`);
}

async function sha256Of(file: FileHandle, signal?: AbortSignal): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of file.createReadStream({ start: 0, autoClose: false, highWaterMark: 1 << 20 })) {
    signal?.throwIfAborted();
    hash.update(chunk);
  }
  return hash.digest("hex");
}
