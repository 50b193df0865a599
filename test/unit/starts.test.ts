import { execFileSync } from "node:child_process";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Cells } from "../../src/hand/cells.ts";
import { liveMaxOf } from "../../src/hand/descriptors.ts";
import { spawnJail } from "../../src/hand/drivers/jailed/launch.ts";
import { Journal } from "../../src/hand/journal.ts";
import { treeOf } from "../../src/hand/quotas/process-tree.ts";
import { Sandboxes } from "../../src/hand/sandboxes.ts";
import { findProgram } from "../../src/host/programs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { root, scratchFolder, until } from "../support/processes.ts";

/** A driver whose starts hang until the test fails them. */
function hanging() {
  const starts = [];
  const start = () => new Promise((_, fail) => starts.push(() => fail(new Error("it hung"))));
  return { isolation: "bubblewrap", start, starts };
}

async function handWith(drivers, liveMax) {
  const folder = scratchFolder();
  const enclosure = { isStill: () => true, cpuSeconds: () => 0, close() {} };
  const warden = { openDisk() {}, closeDisk() {}, admit: (cell) => cell, enclose: () => enclosure };
  const journal = await Journal.open(join(folder, "journal.sqlite"));
  onTestFinished(() => journal.close());
  const parts = {
    journal,
    cells: new Cells(folder, warden),
    warden,
    drivers: new Map(Object.entries(drivers)),
    liveMax,
  };
  const sandboxes = new Sandboxes(parts);
  async function wake(id, driver) {
    const sandbox = { tenant: "default", id };
    const blueprint = { environment_id: "env", driver, mounts: [], quotas: {}, checkpoints: null, pool_max: 0 };
    await sandboxes.open({ sandbox, blueprint, layers: {}, supplied: {} });
    const opened = sandboxes.require(sandbox);
    using _ = opened.use();
    return await opened.awake().catch((error) => error.message);
  }
  return { sandboxes, wake };
}

test("sandboxStartsPerCore: a crowd of sandboxes starts a few at a time, and holds up no other driver's", async () => {
  const [slow, other] = [hanging(), hanging()];
  const { sandboxes, wake } = await handWith({ slow, other }, limits.sandboxesLiveMax);
  const atOnce = limits.sandboxStartsPerCore * availableParallelism();
  const crowd = Array.from({ length: atOnce }, (_, n) => wake(`first-${n}`, "slow"));
  await until(() => slow.starts.length === atOnce);
  const [unwanted, last, apart] = [wake("unwanted", "slow"), wake("last", "slow"), wake("apart", "other")];
  await until(() => other.starts.length === 1);
  await until(() => sandboxes.of("default").length === atOnce + 3);
  expect(slow.starts).toHaveLength(atOnce);

  const removal = sandboxes.destroy({ tenant: "default", id: "unwanted" });
  await until(() => !sandboxes.find({ tenant: "default", id: "unwanted" }));
  for (const fail of [...slow.starts.splice(0), ...other.starts]) fail();
  expect(await unwanted).toBe("The sandbox has been removed.");
  await until(() => slow.starts.length === 1);
  slow.starts[0]();
  for (const outcome of await Promise.all([...crowd, last, apart])) expect(outcome).toContain("it hung");
  await removal;
});

test("sandboxStartsPerCore: ten times as many all start, in their order", async () => {
  const slow = hanging();
  const { sandboxes, wake } = await handWith({ slow }, limits.sandboxesLiveMax);
  const atOnce = limits.sandboxStartsPerCore * availableParallelism();
  const ended = [];
  const crowd = Array.from({ length: 10 * atOnce }, (_, n) => wake(`${n}`, "slow").then(() => ended.push(n)));
  await until(() => sandboxes.of("default").length === crowd.length);
  while (ended.length < crowd.length) {
    const before = ended.length;
    await until(() => slow.starts.length >= atOnce);
    expect(slow.starts).toHaveLength(atOnce);
    for (const fail of slow.starts.splice(0)) fail();
    await until(() => ended.length === before + atOnce);
  }
  expect(ended).toEqual([...crowd.keys()]);
});

test("those that start together on a full hand each stop another", async () => {
  const guests = [];
  async function start() {
    const guest = { alive: true, stop: async () => void (guest.alive = false) };
    guests.push(guest);
    return guest;
  }
  const { wake } = await handWith({ quick: { isolation: "bubblewrap", start } }, 3);
  for (const ids of ["abc", "def"]) await Promise.all(ids.split("").map((id) => wake(id, "quick")));
  expect(guests.map(({ alive }) => alive)).toEqual([false, false, false, true, true, true]);
});

test("sandboxDescriptors, sandboxesLiveMax: a hand with few descriptors runs fewer sandboxes, and outlives having none left", () => {
  const allowing = (count) => liveMaxOf(`Max processes 63 63 processes\nMax open files ${count} ${count} files\n`);
  expect([4096, 16_383, 16_384, 16_392, "unlimited"].map(allowing)).toEqual([512, 2047, 2048, 2048, 2048]);

  const script = `
    import { openSync } from "node:fs";
    const { spawnGuest } = await import(process.argv[1]);
    try { while (true) openSync("/dev/null"); } catch {}
    try { spawnGuest(["/bin/true"], {}); } catch (error) { console.log(error.message); }`;
  const node = [process.execPath, "--input-type=module", "-e", script, join(root, "dist/hand/drivers/spawn.js")];
  const said = execFileSync("/bin/sh", ["-c", 'ulimit -n 64 && exec "$0" "$@"', ...node], { env: {} });
  expect(said.toString()).toBe("the hand has too many files open\n");
});

test("a guest that is killed while bubblewrap sets it up does not go on alone", async () => {
  // It waits for its input at a point where it would not yet die with its parent.
  const walls = ["--unshare-all", "--unshare-user", "--die-with-parent", "--ro-bind", "/", "/", "--block-fd", "0"];
  const jail = spawnJail({ line: [findProgram("bwrap", process.env), ...walls, "/bin/echo", "alone"] });
  await until(() => [...treeOf(jail.pid)].length === 2);
  jail.kill();
  expect(await jail.ended).toBe("");
});
