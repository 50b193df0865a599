/** @module-tag slow */
import { existsSync, linkSync, mkdirSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { unpackSession } from "../../src/api/moving/unpack.ts";
import { blobsIn } from "../../src/backups/blobs.ts";
import { layoutOf } from "../../src/backups/layout.ts";
import { takeBackup } from "../../src/backups/take.ts";
import { digestOf } from "../../src/blobs/blobs.ts";
import { writeBundle } from "../../src/blobs/bundle/write.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Spool } from "../../src/blobs/spool.ts";
import { tryLock } from "../../src/host/lock.ts";
import { limits } from "../../src/protocol/limits.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { bundleOf, filesOf } from "../moving/support.ts";
import { type Lowered, lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { bound, edge, named, times } from "./support.ts";

const about = { kind: "session", created_at: "2030-01-01T00:00:00.000Z" };

describe("a bundle", () => {
  const { bundleListFilesMax: listed } = limits;
  // The manifest, or the list before, is the first line of each list.
  test.each([
    [listed - 1, 1],
    [listed, 2],
    [10 * (listed - 1), 10],
  ])("bundleListFilesMax: %i files have %i lists", async (count, lists) => {
    const bytes = await bundleOf(new Map(named(count).map((name) => [name, Buffer.from(name)])), "a");
    expect(bytes.toString("latin1").match(/SHA256SUMS(\.\d+)?\0/g)).toHaveLength(lists);
    expect([...(await filesOf(bytes)).values()].map(String)).toEqual(named(count));
    using _ = lowering({ bundleListFilesMax: listed - 1 });
    await expect(filesOf(bytes)).rejects.toThrow("stands where a list of digests is due");
  });

  bound("bundleTextBytesMax", "of a manifest", /manifest.json.* over the limit of 8388608 bytes/, async (size) => {
    const { length } = `${JSON.stringify({ type: "drover_bundle", format: 1, ...about, note: "" }, null, 2)}\n`;
    await filesOf(await buffer(writeBundle({ ...about, note: "x".repeat(size - length) } as Json, [])));
  });
});

describe("a session's bundle", () => {
  const mebibyte = Buffer.alloc(2 ** 20);
  function* zeros(size: number) {
    for (let left = size; left > 0; left -= mebibyte.length) yield mebibyte.subarray(0, left);
  }
  const holding = (folder: string, ...sizes: number[]) =>
    writeBundle(
      about,
      sizes.map((size, index) => ({ path: `${folder}/${index}`, size, content: zeros(size) })),
    );
  async function unpacking(bytes: Json, lowered: Lowered = {}): Promise<void> {
    using _ = lowering(lowered);
    await using spool = await Spool.open(scratchFolder());
    await unpackSession(bytes, spool).catch(({ status, message }) => Promise.reject(new Error(`${status} ${message}`)));
  }
  const at = 100_000;

  bound("sessionBundleFileBytesMax", "of a blob", /^413 .*134217728 bytes in one file/, (size) =>
    unpacking(holding("blobs", size)),
  );
  bound(
    "sessionBundleLogBytesMax",
    "in two pages",
    /^413 .*100000 bytes of log/,
    (size) => unpacking(holding("log", 9, size - 9), { sessionBundleLogBytesMax: at }),
    { at },
  );
  bound(
    "sessionBundleBytesMax",
    "unpacked",
    /^413 The bundle is over the limit of 100000 bytes/,
    async (size) => unpacking([gzipSync(await buffer(holding("blobs", 9, size - 9)))], { sessionBundleBytesMax: at }),
    { at },
  );
  test("sessionBundleBytesMax: as it is sent", async () => {
    const bytes = await buffer(holding("blobs", 9));
    await unpacking([bytes], { sessionBundleBytesMax: bytes.length });
    await expect(unpacking([bytes], { sessionBundleBytesMax: bytes.length - 1 })).rejects.toThrow(/^413 The archive/);
  });
  bound(
    "archiveEntriesMax",
    "of a session's bundle",
    /^413 .*5 files/,
    (size) => unpacking(holding("blobs", ...times(size, () => 1)), { archiveEntriesMax: 5 }),
    { at: 5 },
  );
});

describe("a backup", () => {
  /** What it reads of two folders that share these blobs. */
  async function readOf(contents: string[]): Promise<{ path: string; sameAs?: string; pieces: Buffer[] }[]> {
    const layout = layoutOf(scratchFolder());
    const folders = ["a", "b"].map((owner) => ["default", "sessions", owner] as const);
    const [first, second] = folders.map((folder) => join(layout.blobs, ...folder));
    for (const folder of [first, second]) mkdirSync(folder, { recursive: true });
    for (const content of contents) {
      writeFileSync(join(first, digestOf(content)), content);
      linkSync(join(first, digestOf(content)), join(second, digestOf(content)));
    }
    return Array.fromAsync(blobsIn(layout, folders), async (file: Json) => ({
      ...file,
      pieces: await Array.fromAsync<Buffer>(file.content ?? []),
    }));
  }

  test("bundleChunkBytes: a blob of that size, one more, and ten times", async () => {
    const size = limits.bundleChunkBytes;
    for (const lengths of [[size], [size, 1], times(10, () => size)]) {
      const [{ pieces }] = await readOf([lengths.map((length, index) => `${index}`.repeat(length)).join("")]);
      expect(pieces.map((piece) => [piece.length, piece.toString("utf8", 0, 1)])).toEqual(
        lengths.map((length, index) => [length, `${index}`]),
      );
    }
  });

  test.each([10, 11, 100])("backupLinksRemembered: of %i shared blobs, 10 at most are links", async (count) => {
    using _ = lowering({ backupLinksRemembered: 10 });
    const files = await readOf(named(count));
    const links = files.filter(({ sameAs }) => sameAs).length;
    if (count === 10) expect(links).toBe(10);
    else expect(links).toBeLessThanOrEqual(10);
    const digests = files.map(({ sameAs, pieces }) => sameAs?.slice(-64) ?? digestOf(Buffer.concat(pieces)));
    expect(digests).toEqual(files.map(({ path }) => path.slice(-64)));
    expect(new Set(files.map(({ path }) => path)).size).toBe(2 * count);
  });

  async function dataFolder() {
    const data = scratchFolder();
    const { database, blobs, lock } = layoutOf(data);
    await (await Store.open(openSqlite(database), folderBlobs(blobs))).close();
    const file = join(scratchFolder(), "backup.tar");
    return { lock, file, take: (signal?: AbortSignal) => takeBackup(data, file, { signal }) };
  }

  test("backupReserveBytes: with more than that free, and with less", async () => {
    const { file, take } = await dataFolder();
    const { bavail, bsize } = statfsSync(scratchFolder());
    using _ = lowering({ backupReserveBytes: 2 * bavail * bsize });
    await expect(take()).rejects.toThrow("it would fill the disk");
    expect(existsSync(file)).toBe(false);
    using __ = lowering({ backupReserveBytes: (bavail * bsize) / 2 });
    await take();
    expect(existsSync(file)).toBe(true);
  });

  edge(
    "backupWaitMs",
    "for another backup",
    async (ms, isPast) => {
      const { lock, take } = await dataFolder();
      const begun = Date.now();
      using now = vi.spyOn(Date, "now").mockReturnValue(begun);
      const held = tryLock(lock);
      const outcome = take().then(() => "taken", String);
      now.mockReturnValue(begun + ms);
      await setTimeout(3 * limits.backupLookMs);
      held?.[Symbol.dispose]();
      expect(await outcome).toMatch(isPast ? /another backup, or an erasure, is still at work/ : /^taken/);
    },
    { at: limits.backupWaitMs - 1 },
  );

  test.each([
    [limits.backupLookMs, /^taken/],
    [3_600_000, /it was interrupted/],
  ])("backupLookMs: at %i, a lock that is let go is seen at the next look", async (backupLookMs, expected) => {
    using _ = lowering({ backupLookMs });
    const { lock, take } = await dataFolder();
    const held = tryLock(lock);
    const outcome = take(backupLookMs > 1000 ? AbortSignal.timeout(2000) : undefined).then(() => "taken", String);
    held?.[Symbol.dispose]();
    expect(await outcome).toMatch(expected);
  });
});
