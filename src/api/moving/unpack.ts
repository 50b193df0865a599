import { atMost, type Bytes } from "../../blobs/archives/bytes.ts";
import { refusal } from "../../blobs/archives/check.ts";
import { digestOf } from "../../blobs/blobs.ts";
import { openBundle } from "../../blobs/bundle/read.ts";
import type { Span, Spool } from "../../blobs/spool.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { blobsFolder, contentsPath, logFolder, segmentsFolder, sessionKind } from "./contents.ts";

/** A session's bundle that has passed its lists of digests, and waits in a spool. */
export interface Unpacked {
  /** What lies in one of its folders, in its order. */
  names(folder: string): string[];
  /** One small blob can be named many times, and each time it is read and counts. */
  requireRoomFor(paths: readonly string[]): void;
  /** A blob or segment has the hash of its name. */
  read(path: string): Promise<Buffer>;
}

const isHashed = (path: string) => path.startsWith(blobsFolder) || path.startsWith(segmentsFolder);

export async function unpackSession(upload: Bytes, spool: Spool): Promise<Unpacked> {
  await using bundle = await openBundle(atMost(limits.sessionBundleBytesMax, upload));
  const { kind } = bundle.manifest;
  if (kind !== sessionKind)
    throw invalid(`The bundle is of the kind ${JSON.stringify(clip(kind, 40))}, and not a session's.`);

  const spans = new Map<string, Span>();
  const bytes = { all: 0, log: 0 };
  for await (const file of bundle.files) {
    const { path } = file;
    const isLog = path.startsWith(logFolder);
    if ("sameAs" in file || spans.has(path) || !(path === contentsPath || isLog || isHashed(path)))
      throw refusal(path, "has no place in a session's bundle");
    bytes.all += file.size;
    bytes.log += isLog ? file.size : 0;
    requireWithin(file.size, limits.sessionBundleFileBytesMax, "bytes in one file");
    requireWithin(bytes.all, limits.sessionBundleBytesMax, "bytes");
    requireWithin(bytes.log, limits.sessionBundleLogBytesMax, "bytes of log");
    requireWithin(spans.size + 1, limits.archiveEntriesMax, "files");
    spans.set(path, await spool.add(file.content));
  }
  return {
    names: (folder) => [...spans.keys()].flatMap((path) => (path.startsWith(folder) ? path.slice(folder.length) : [])),
    requireRoomFor(paths) {
      const total = paths.reduce((sum, path) => sum + (spans.get(path)?.size ?? 0), 0);
      requireWithin(total, limits.sessionBundleBytesMax, "bytes");
    },
    async read(path) {
      const span = spans.get(path);
      if (!span) throw invalid(`The bundle lacks ${clip(path, 100)}.`);
      const content = Buffer.concat(await Array.fromAsync(spool.read(span)));
      if (isHashed(path) && digestOf(content) !== path.slice(path.indexOf("/") + 1))
        throw refusal(path, "has another hash than its name says");
      return content;
    },
  };
}

function requireWithin(count: number, limit: number, what: string): void {
  if (count > limit) throw new ApiError(413, `The bundle is over the limit of ${limit} ${what}.`);
}
