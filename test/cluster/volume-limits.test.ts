/** @module-tag slow */
import { randomBytes, randomUUID } from "node:crypto";
import { globSync, writeFileSync } from "node:fs";
import { mkdir, open, readdir, readFile, rename, symlink, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { copyVolume } from "../../src/hand/volumes/copied.ts";
import { mountVolume } from "../../src/hand/volumes/mounted.ts";
import { findRclone } from "../../src/hand/volumes/rclone.ts";
import { Volumes } from "../../src/hand/volumes/volumes.ts";
import { condaDir } from "../../src/host/programs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { bound, deadline, edge, named } from "../limits/support.ts";
import { installMs } from "../support/drivers.ts";
import { lowering } from "../support/lowered.ts";
import { onLoopback } from "../support/network.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { provideRclone } from "../support/rclone.ts";
import { s3 } from "../support/s3.ts";

// A hand's volumes in this process, with the real rclone and S3. The test does to their folders what a guest would.

const home = scratchFolder();
const cache = dirname(condaDir({ HOME: home }));
const hour = 3_600_000;
const started = new AsyncDisposableStack();

beforeAll(() => provideRclone(home), installMs);
afterAll(() => started.disposeAsync().then(() => removeTree(home)));

/** A new folder of the bucket, behind a relay that holds each request up for as long as `delays` says of its method. */
async function volume({ writable = true, rclone = findRclone(cache) } = {}) {
  const [prefix, delays] = [randomUUID(), {} as Record<string, number>];
  async function pass(asked, response) {
    const { method = "", url, headers } = asked;
    await setTimeout(delays[method] ?? 0, undefined, { ref: false });
    if (response.destroyed) return;
    const onward = request(s3.endpoint + url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode ?? 500, reply.headers)),
    );
    asked.pipe(onward.on("error", () => response.destroy()));
  }
  const relay = createServer((asked, response) => void pass(asked, response));
  const endpoint = `http://127.0.0.1:${started.use(await onLoopback(relay)).port}`;
  const keys = { id: s3.env.AWS_ACCESS_KEY_ID, secret: s3.env.AWS_SECRET_ACCESS_KEY };
  const loan = { path: "/mnt/v", writable, root: `${s3.bucket}/${prefix}/`, endpoint, region: "us-east-1", keys };
  const showing = { rclone, loan, folder: join(home, prefix) };
  await mkdir(showing.folder);
  const closing = (shown) => started.adopt(shown, () => shown.close());
  return {
    ...showing,
    delays,
    put: (path: string, body: string | Buffer<ArrayBuffer> = "x") => s3.put(`${prefix}/${path}`, body),
    stored: () => s3.filesIn(prefix),
    copied: () => copyVolume(showing).then(closing),
    mounted: () => mountVolume(showing, { folder: join(showing.folder, "cache"), bytes: 2 ** 20 }).then(closing),
  };
}

describe.concurrent("at their real values", () => {
  deadline("volumeMountMs", /\["a"\]/, /it was not mounted in time/, async (waitMs) => {
    const rclone = join(home, `rclone-${waitMs}`);
    const script = `#!/bin/bash\nread -t ${waitMs / 1000} <> <(:)\nexec ${findRclone(cache)} "$@"`;
    writeFileSync(rclone, script, { mode: 0o755 });
    const slow = await volume({ rclone });
    await slow.put("a");
    return readdir((await slow.mounted()).source);
  });

  test("volumeSilenceMs: storage that is silent for less is waited for, and for longer is not", async () => {
    const copies = [limits.volumeSilenceMs / 4, limits.volumeSilenceMs * 2].map(async (silenceMs) => {
      const { delays, put, copied } = await volume();
      await put("a");
      delays.GET = silenceMs;
      return copied().then(({ source }) => readdir(source), String);
    });
    expect(await Promise.all(copies)).toEqual([["a"], "Error: its storage does not answer"]);
  });

  test("volumeListingMs: another's file is seen once the listing is that old", async () => {
    const { put, mounted } = await volume();
    const { source } = await mounted();
    const start = performance.now();
    expect(await readdir(source)).toEqual([]);
    await put("a");
    await until(async () => (await readdir(source)).includes("a"), 120_000, 200);
    expect(performance.now() - start).toBeGreaterThan(limits.volumeListingMs * 0.99);
  });

  test("volumeWriteBackMs: a closed file is stored after that long, though no call ends", async () => {
    const { stored, mounted } = await volume();
    const { source } = await mounted();
    const start = performance.now();
    await writeFile(join(source, "a"), "written");
    await until(async () => (await stored()).a === "written", 120_000, 200);
    expect(performance.now() - start).toBeGreaterThan(limits.volumeWriteBackMs * 0.99);
  });
});

edge("volumePathsShown", "the rest are counted", async (count, isPast) => {
  const copy = await (await volume()).copied();
  for (const name of named(count)) await symlink("/", join(copy.source, name));
  const [note] = await copy.store();
  expect([note.match(/"n\d+"/g).length, note.endsWith(", 1 more.")]).toEqual([limits.volumePathsShown, isPast]);
});

test("volumeLookMs: a mount is noticed at the next look", async () => {
  using _ = lowering({ volumeLookMs: 3000 });
  const start = performance.now();
  await (await volume()).mounted();
  expect(performance.now() - start).toBeGreaterThan(limits.volumeLookMs * 0.99);
});

test("volumeClosingMs: a result waits that long for a file to be closed", async () => {
  const { stored, mounted } = await volume();
  const mount = await mounted();
  await using file = await open(join(mount.source, "a"), "w");
  await file.write("written");
  expect(await mount.store()).toEqual([expect.stringContaining("they are still open")]);
  using _ = lowering({ volumeClosingMs: hour });
  const [notes] = await Promise.all([mount.store(), setTimeout(2000).then(() => file.close())]);
  expect([notes, await stored()]).toEqual([[], { a: "written" }]);
});

test.for(["mounted", "copied"] as const)("volumeStoreMs: %s, a result waits that long for its writes", async (how) => {
  using _ = lowering({ volumeSilenceMs: hour });
  const bucket = await volume();
  const shown = await bucket[how]();
  bucket.delays.PUT = 1000;
  await writeFile(join(shown.source, "a"), "prompt");
  expect([await shown.store(), await bucket.stored()]).toEqual([[], { a: "prompt" }]);

  using __ = lowering({ volumeStoreMs: 2000 });
  bucket.delays.PUT = hour;
  await writeFile(join(shown.source, "b"), "late");
  expect(await shown.store()).toEqual([expect.stringContaining("not stored yet")]);
});

test("volumeStoreMs: a copy's writes and removals share it", async () => {
  using _ = lowering({ volumeSilenceMs: hour, volumeStoreMs: 6000 });
  const { delays, put, copied } = await volume();
  await put("old");
  const copy = await copied();
  await rename(join(copy.source, "old"), join(copy.source, "new"));
  Object.assign(delays, { PUT: 3500, DELETE: 3500 });
  expect(await copy.store()).toEqual([expect.stringContaining("copying took too long")]);
});

test("volumeCopyMs: a copy that takes longer fails", async () => {
  using _ = lowering({ volumeSilenceMs: hour });
  const [prompt, late] = [await volume(), await volume()];
  [prompt.delays.GET, late.delays.GET] = [2500, 2500];
  await prompt.put("a");
  expect(await readdir((await prompt.copied()).source)).toEqual(["a"]);
  using __ = lowering({ volumeCopyMs: 2000 });
  await expect(late.copied()).rejects.toThrow("copying took too long");
});

// A round number in binary, like the real one, as rclone keeps only a few digits of it.
const volumeCopyBytesMax = 3 * 2 ** 20;
bound(
  "volumeCopyBytesMax",
  "a larger volume is not copied",
  /too large to be copied/,
  async (bytes) => {
    using _ = lowering({ volumeCopyBytesMax });
    const { put, copied } = await volume();
    await Promise.all([put("a", randomBytes(1_000_000)), put("d/b", randomBytes(bytes - 1_000_000))]);
    expect(await readFile(join((await copied()).source, "d/b"))).toHaveLength(bytes - 1_000_000);
  },
  { at: volumeCopyBytesMax },
);

const volumeCopyFilesMax = 20;
bound(
  "volumeCopyFilesMax",
  "a volume with more files and folders is not copied",
  /at most 20 files/,
  async (count) => {
    using _ = lowering({ volumeCopyFilesMax });
    const { put, copied } = await volume();
    await Promise.all(named(count - 1, "folder/").map((path) => put(path)));
    expect(await readdir((await copied()).source, { recursive: true })).toHaveLength(count);
  },
  { at: volumeCopyFilesMax },
);

test("volumeCacheBytes: what has been read stays until there is more than that", async () => {
  using _ = lowering({ volumeCacheBytes: 2 ** 22 });
  const { folder, loan, put } = await volume({ writable: false });
  await Promise.all([put("first", randomBytes(limits.volumeCacheBytes)), put("second")]);
  const volumes = new Volumes({ folder, quotas: {} }, { showsVolumes: true }, cache);
  started.defer(() => volumes.cut());
  volumes.loans = [loan];
  const [{ source }] = await volumes.show();
  const isCached = (name: string) => globSync(`cache/*/vfs/**/${name}`, { cwd: folder }).length > 0;
  await readFile(join(source, "first"));
  await setTimeout(8000);
  expect(isCached("first")).toBe(true);
  await readFile(join(source, "second"));
  await until(() => !isCached("first"));
  expect(isCached("second")).toBe(true);
});
