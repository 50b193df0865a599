import { createReadStream, createWriteStream, existsSync, statfsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import type { BundleFile } from "../blobs/bundle/format.ts";
import { writeBundle } from "../blobs/bundle/write.ts";
import { syncFolder } from "../blobs/durable.ts";
import { tryLock } from "../host/lock.ts";
import { isDiskFull, messageOf, OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { timestamp } from "../protocol/time.ts";
import { migrations } from "../store/migrate.ts";
import { DatabaseFile } from "../store/sqlite/file.ts";
import { blobsIn, hasBlob } from "./blobs.ts";
import { type BackupManifest, type Layout, layoutOf, names } from "./layout.ts";

export interface Taken {
  readonly manifest: BackupManifest;
  readonly bytes: number;
  /** Blobs that the database names, and that the data folder had already lost. */
  readonly lost: { readonly count: number; readonly first: string | null };
}

/** What a backup is written in, beside its destination, until it is whole. */
export const draftMark = ".draft-";

/** Writes a backup of a data folder, whether or not a server is using it. That server only has to spare what it removes. */
export async function takeBackup(
  dataFolder: string,
  destination: string,
  { signal, replaces }: { signal?: AbortSignal; replaces?: boolean } = {},
): Promise<Taken> {
  const layout = layoutOf(dataFolder);
  try {
    await using held = new AsyncDisposableStack();
    held.use(await waitForLock(layout.lock, signal));
    held.defer(() => removeAll(layout.spared));
    await mkdir(layout.spared, { recursive: true, mode: 0o700 });
    const draft = held.adopt(await mkdtemp(destination + draftMark), removeAll);
    const taken = await writeDraft(layout, draft, signal);
    // As from a backup that this one has waited for.
    if (!replaces && existsSync(destination)) throw new Error("a file of that name has appeared meanwhile");
    await rename(join(draft, "bundle"), destination);
    await syncFolder(dirname(destination));
    return taken;
  } catch (error) {
    const cause = signal?.aborted ? "it was interrupted" : isDiskFull(error) ? "the disk is full" : messageOf(error);
    throw new OperatorError(`No backup was written to ${destination}: ${cause}.`, { cause: error });
  }
}

/** A server may still be adding to it. */
export const removeAll = (path: string) => rm(path, { recursive: true, force: true, maxRetries: 3 });

async function waitForLock(file: string, signal?: AbortSignal): Promise<Disposable> {
  for (const deadline = Date.now() + limits.backupWaitMs; Date.now() < deadline; ) {
    const lock = tryLock(file);
    if (lock) return lock;
    await setTimeout(limits.backupLookMs, undefined, { signal });
  }
  throw new Error("another backup, or an erasure, is still at work in the data folder");
}

async function writeDraft(layout: Layout, draft: string, signal?: AbortSignal): Promise<Taken> {
  const [copy, bundle] = [join(draft, names.database), join(draft, "bundle")];
  const live = await stat(layout.database);
  const sharesDisk = (await stat(draft)).dev === live.dev;
  function requireRoom(bytes: number): void {
    if (!sharesDisk) return;
    const { bavail, bsize } = statfsSync(draft);
    if (bavail * bsize < bytes + limits.backupReserveBytes)
      throw new Error("it would fill the disk that holds Drover's data");
  }

  requireRoom(live.size);
  const now = Date.now();
  {
    using database = new DatabaseFile(layout.database);
    requireKnown(database.schema);
    database.copyTo(copy);
  }
  using snapshot = new DatabaseFile(copy);
  const manifest: BackupManifest = {
    kind: "backup",
    created_at: timestamp(now),
    schema: snapshot.schema,
    master_key_id: snapshot.masterKeyId,
  };

  const highWaterMark = limits.bundleChunkBytes;
  async function* files(): AsyncGenerator<BundleFile> {
    const { size } = await stat(copy);
    requireRoom(size);
    yield { path: names.database, size, content: createReadStream(copy, { highWaterMark }) };
    for await (const blob of blobsIn(layout, snapshot.blobFolders())) {
      if ("size" in blob) requireRoom(blob.size);
      yield blob;
    }
  }
  const output = createWriteStream(bundle, { mode: 0o600, flush: true, highWaterMark });
  await pipeline(writeBundle(manifest, files()), output, { signal });

  const missing = snapshot.neededBlobs(Date.now()).filter((path) => !hasBlob(layout, path));
  const lost = missing.reduce<Taken["lost"]>(({ count, first }, path) => ({ count: count + 1, first: first ?? path }), {
    count: 0,
    first: null,
  });
  return { manifest, bytes: (await stat(bundle)).size, lost };
}

/** A newer schema may have blobs that this version would not find. */
function requireKnown(schema: number): void {
  if (schema === 0) throw new Error("the database is empty");
  if (schema > migrations.length)
    throw new Error(`the data is a newer Drover's (schema ${schema}, and this version knows ${migrations.length})`);
}
