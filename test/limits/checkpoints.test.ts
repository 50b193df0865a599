/** @module-tag slow */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { waitUntil } from "../../src/api/drover/points.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { segmentFolder } from "../../src/blobs/trees/reader.ts";
import { TreeWriter } from "../../src/blobs/trees/segment.ts";
import { leftOutPath } from "../../src/hand/checkpoints/exclusions.ts";
import { limits } from "../../src/protocol/limits.ts";
import { collectSegments, saveSegment } from "../../src/store/sandboxes/trees.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { collectStagedFolders, stageFolder } from "../../src/store/staged-folders.ts";
import { Store } from "../../src/store/store.ts";
import { bench } from "../sandbox/bench.ts";
import { fakeTimers } from "../support/fake-timers.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import { bound, edge, named } from "./support.ts";

const MiB = 2 ** 20;
afterEach(() => void vi.restoreAllMocks());

/** `after` runs a command in a sandbox's files, and stores their checkpoint. */
function layer() {
  const made = bench();
  let count = 0;
  async function after(script) {
    execFileSync("bash", ["-ec", script], { cwd: made.files });
    const id = `${count++}`;
    await made.checkpoints.capture(id);
    return (await made.store([id]))[id];
  }
  const expectWhole = async ({ tree }) => execFileSync("diff", ["-r", made.files, await made.restore(tree)]);
  return { ...made, after, expectWhole };
}

test.for([0, 1, 9 * MiB])(
  "chunkBytes: of a file that is %i bytes longer, only the changed piece is stored",
  async (more) => {
    const { after, segments, expectWhole } = layer();
    await after(`head -c ${limits.chunkBytes + more} /dev/urandom >f; printf a >>f; truncate -s -1 f`);
    const last = await after(`tail -c 1 f | tr '\\0-\\377' '\\1-\\377\\0' >../byte; truncate -s -1 f; cat ../byte >>f`);
    expect(Math.round(segments.at(-1).size / limits.chunkBytes)).toBe(more === 1 ? 0 : 1);
    await expectWhole(last);
  },
);

test.for([
  [limits.segmentBytes - 4096, 1],
  [limits.segmentBytes + 1, 2],
  [10 * limits.segmentBytes + 1, 11],
])("segmentBytes: %i bytes go into %i blobs", async ([bytes, count]) => {
  const { after, segments, expectWhole } = layer();
  await expectWhole(await after(`head -c ${bytes} /dev/urandom >f`));
  expect(segments).toHaveLength(count);
  expect(Math.max(...segments.map(({ size }) => size))).toBeLessThan(limits.segmentBytes + 4096);
});

test("runSegmentsMax: the next checkpoint begins a new run", async () => {
  const { files, checkpoints, after, segments, expectWhole } = layer();
  const previous = [];
  for (const id of named(limits.runSegmentsMax)) {
    writeFileSync(join(files, "f"), id);
    await checkpoints.capture(id);
    const { segment } = await checkpoints.next({ ids: [id] });
    await checkpoints.next({ ids: [], stored: segment.digest });
    previous.push(segment.previous);
  }
  expect(previous.lastIndexOf(null)).toBe(0);
  await expectWhole(await after("touch g"));
  expect(segments).toMatchObject([{ previous: null }]);
});

edge("capturesKept", "the oldest that was not asked for is forgotten", async (count, isPast) => {
  const { checkpoints, store } = bench();
  const ids = named(count);
  for (const id of ids) await checkpoints.capture(id, { session: "s" });
  const captured = await store(ids);
  expect(ids.filter((id) => !captured[id].tree)).toEqual(isPast ? ["n0"] : []);
});

edge(
  "checkpointEntriesMax",
  "wherever they lie, and room that is freed is used again",
  async (count, isPast) => {
    using _ = lowering({ checkpointEntriesMax: 100 });
    const { after, restore, expectWhole } = layer();
    // Half come after a folder that holds the other half.
    const { tree, left_out = [] } = await after(`mkdir a; touch a/{1..49} z{51..${count}}`);
    const kept = readdirSync(await restore(tree), { recursive: true }).filter((path) => path !== leftOutPath);
    expect([kept.length, left_out.length]).toEqual([100, +isPast]);
    await after("rm -r a z51; touch a");
    await expectWhole(await after("touch b{1..49}"));
  },
  { at: 100 },
);

for (const [limit, script] of [
  ["checkpointFileBytesMax", (bytes) => `head -c ${bytes} /dev/urandom | tee a >b`],
  ["checkpointBytesMax", (bytes) => `head -c ${MiB} /dev/urandom >a; head -c ${bytes - MiB} /dev/urandom >b`],
])
  edge(
    limit,
    "what is past it is left out by name",
    async (bytes, isPast) => {
      using _ = lowering({ [limit]: 3 * MiB });
      const { after, restore } = layer();
      const { tree, left_out } = await after(script(bytes));
      const expected = limit === "checkpointBytesMax" ? ["/b"] : ["/a", "/b"];
      expect([left_out, readdirSync(await restore(tree)).includes("b")]).toEqual(
        isPast ? [expected, false] : [undefined, true],
      );
    },
    { at: 3 * MiB },
  );

test("spoolReserveBytes: a large file is left out until the disk has room beyond it", async () => {
  const { files, after, expectWhole } = layer();
  const { blocks, bsize } = statfsSync(files);
  {
    using _ = lowering({ spoolReserveBytes: blocks * bsize });
    expect((await after("echo small >a; head -c 2M /dev/urandom >b")).left_out).toEqual(["/b"]);
  }
  await expectWhole(await after("true"));
});

edge(
  "scanThreadEntries",
  "a second thread is asked",
  async (count, isPast) => {
    const { after, expectWhole } = layer();
    await after(`seq ${count} | xargs touch`);
    const asked = vi.spyOn(Worker.prototype, "postMessage").mockClear();
    await expectWhole(await after("echo x | tee 1 999"));
    expect(asked).toHaveBeenCalledTimes(isPast ? 0 : 1);
  },
  { step: -1 },
);

test("scanThreadIdleMs: the second thread ends that long after its last work", async () => {
  // A copy of the module, whose thread no other test has started.
  const { compareAside } = await import("../../src/hand/checkpoints/stamps.ts?own");
  const ended = vi.spyOn(Worker.prototype, "terminate");
  fakeTimers();
  for (const _ of [1, 2]) {
    expect(await compareAside([{ location: "/", ino: 0, ctime: 0 }])).toHaveLength(1);
    vi.advanceTimersByTime(limits.scanThreadIdleMs - 1);
  }
  expect(ended).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(ended).toHaveBeenCalledOnce();
});

async function openStore() {
  const data = scratchFolder();
  const store = await Store.open(openSqlite(join(data, "db")), folderBlobs(data));
  onTestFinished(() => store.close());
  return store;
}

/** Stops the wall clock, and returns a function that moves it. */
function stoppedClock() {
  let now = Date.now();
  vi.spyOn(Date, "now").mockImplementation(() => now);
  return (ms) => (now += ms);
}

test("segmentGraceMs: a blob that nothing names is collected then", async () => {
  const [store, pass, writer] = [await openStore(), stoppedClock(), new TreeWriter()];
  writer.addChunk(randomBytes(10));
  const segment = writer.seal();
  await saveSegment(store, "t", segment);
  const read = () => store.blobs.get(segmentFolder("t", segment.digest), segment.digest);
  await collectSegments(store, pass(limits.segmentGraceMs - 1));
  expect(await read()).toEqual(segment.bytes);
  await collectSegments(store, pass(1));
  await expect(read()).rejects.toThrow("ENOENT");
});

test("stagedFolderMs: a folder can no longer be kept shortly before, and is collected then", async () => {
  const [store, pass] = [await openStore(), stoppedClock()];
  const [prompt, late] = [await stageFolder(store, ["t", "files", "a"]), await stageFolder(store, ["t", "files", "b"])];
  const digest = await store.blobs.put(["t", "files", "b"], Buffer.from("b"));
  const read = () => store.blobs.get(["t", "files", "b"], digest).then(String, ({ code }) => code);
  pass(limits.stagedFolderMs - limits.clockSkewMs);
  await store.transaction((tx) => prompt.keep(tx));
  pass(1);
  await expect(store.transaction((tx) => late.keep(tx))).rejects.toMatchObject({ status: 503 });
  await collectStagedFolders(store, pass(limits.clockSkewMs - 2));
  expect(await read()).toBe("b");
  await collectStagedFolders(store, pass(1));
  expect(await read()).toBe("ENOENT");
});

bound("checkpointWaitMs", "for one that is being stored", /still being stored/, async (ms) => {
  const pass = stoppedClock();
  const isStored = vi.fn(async () => true).mockImplementationOnce(async () => !pass(ms));
  await waitUntil(isStored, "It is still being stored.");
});

test("checkpointLookMs: it is looked for again and again, and no more often", async () => {
  let looks = 0;
  const start = performance.now();
  await waitUntil(async () => ++looks > 20, "");
  // A timer counts from the start of its turn of the loop, and so can seem early.
  expect(performance.now() - start).toBeGreaterThan(10 * limits.checkpointLookMs);
});
