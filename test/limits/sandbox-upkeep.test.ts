import { EventEmitter } from "node:events";
import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { sandboxPolicyOf } from "../../src/config/runtime.ts";
import { configSchema } from "../../src/config/schema.ts";
import { LowerLayers } from "../../src/hand/layers.ts";
import { Pool } from "../../src/hand/pool.ts";
import { startReaper } from "../../src/jobs/reaper.ts";
import { limits } from "../../src/protocol/limits.ts";
import { removeStrays } from "../../src/sandboxes/hands/upkeep.ts";
import { blueprintOf } from "../../src/sandboxes/policy.ts";
import { recordSandbox } from "../../src/store/sandboxes/sandboxes.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { file, tarOf } from "../support/archives.ts";
import { fakeTimers } from "../support/fake-timers.ts";
import { scratchFolder } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { edge, named } from "./support.ts";

const policy = sandboxPolicyOf(configSchema.parse({}), {});

async function openStore() {
  const store = await Store.open(openSqlite(join(scratchFolder(), "db")), folderBlobs(scratchFolder()));
  onTestFinished(() => store.close());
  return store;
}

test.for([8, 9, 80])("sandboxRemovalsAtOnce: %i strays are all removed, that many at a time", async (count) => {
  const sandboxes = named(count).map((id) => ({ tenant: "default", id, placement: 0 }));
  const [removed, atOnce] = [[], { now: 0, most: 0 }];
  async function request({ method, sandbox }) {
    if (method === "list") return { sandboxes };
    atOnce.most = Math.max(atOnce.most, ++atOnce.now);
    await setImmediate();
    atOnce.now--;
    removed.push(sandbox);
  }
  await removeStrays({ store: await openStore(), builds: { isRunning: async () => false } }, { request });
  expect([removed, atOnce.most]).toEqual([sandboxes, limits.sandboxRemovalsAtOnce]);
});

test("reapEveryMs: the reaper looks again with nothing to prompt it", async () => {
  const store = await openStore();
  const hands = { all: vi.fn(async () => []), events: new EventEmitter() };
  fakeTimers("performance");
  await using _ = startReaper({ store, hands }, expect.unreachable);
  const looks = [];
  for (const ms of [limits.reapEveryMs - 1, 2, 9 * limits.reapEveryMs])
    looks.push(await vi.advanceTimersByTimeAsync(ms).then(() => hands.all.mock.calls.length));
  expect(looks).toEqual([1, 2, 11]);
});

test.for([
  ["pauseAfterMs", -1, []],
  ["pauseAfterMs", 0, ["pause"]],
  ["releaseAfterMs", -1, ["pause"]],
  ["releaseAfterMs", 0, ["release"]],
])(
  "%s: of a running sandbox that has been idle for %i ms more, the reaper asks %j",
  async ([limit, more, expected]) => {
    const store = await openStore();
    const session = await newSession(store);
    await store.transaction((tx) => recordSandbox(tx, session, { id: "sbx_1", options: {} }, {}, 1));
    const status = { tenant: session.tenant, id: "sbx_1", placement: 0, state: "running", is_unstored: true };
    const [asked, tended] = [[], Promise.withResolvers()];
    const sandboxes = [{ ...status, unused_ms: limits[limit] + more }];
    const request = async ({ method }) => (method === "list" ? { sandboxes } : asked.push(method));
    const hands = { all: async () => [{ state: "connected", client: { request } }], events: new EventEmitter() };
    const release = async () => tended.resolve(asked.push("release"));
    await using _ = startReaper({ store, hands, policy, release, checkpoint: tended.resolve }, tended.reject);
    await tended.promise;
    expect(asked).toEqual(expected);
  },
);

test.for([3, 4, 5, 40])("poolSize, poolWindowMs: after %i takers at once, and then none", async (takers) => {
  fakeTimers("Date");
  const parts = { make: async () => ({ isLive: true }), discard: async () => {} };
  const pool = new Pool({ tenant: "default", blueprint: blueprintOf(policy, { options: {} }) }, parts);
  for (let count = 0; count < takers; count++) pool.take();
  const warm = [];
  for (const ms of [limits.poolWindowMs - 1, 1]) {
    await vi.advanceTimersByTimeAsync(ms);
    await pool.resize();
    warm.push(pool.status.warm);
  }
  expect(warm).toEqual([Math.min(takers, limits.poolSize), 0]);
});

edge(
  "layerUnusedMs",
  "a hand's copy goes, unless a sandbox is on it",
  async (ms, isPast) => {
    const root = scratchFolder();
    chmodSync(root, 0o755);
    mkdirSync(join(root, "scratch"));
    writeFileSync(join(root, "tar"), tarOf(file("a")));
    const layers = new LowerLayers(join(root, "layers"), join(root, "scratch"));
    const trees = ["used", "unused"].map((segment) => ({ segment, changes: 1 }));
    for (const tree of trees) await layers.add("t", tree, join(root, "tar"));
    fakeTimers("Date");
    // A whole second, which a file's time holds exactly.
    vi.setSystemTime(1e12);
    const paths = trees.map((tree) => layers.has("t", tree) && layers.pathOf("t", tree));
    vi.advanceTimersByTime(ms);
    await layers.sweep(paths.slice(0, 1));
    expect(paths.map((path) => existsSync(path))).toEqual([true, !isPast]);
    vi.useRealTimers();
  },
  { at: limits.layerUnusedMs - 1 },
);
