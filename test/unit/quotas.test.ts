import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Brake } from "../../src/hand/quotas/brake.ts";
import { claimControllers, homeOf } from "../../src/hand/quotas/delegation.ts";
import { Group } from "../../src/hand/quotas/group.ts";
import { ownPlaces, settingsOf } from "../../src/hand/quotas/hierarchies.ts";
import { parseStat } from "../../src/hand/quotas/process-tree.ts";
import { boundsOf, debtAfter, enforcementOf, megabyte } from "../../src/hand/quotas/terms.ts";
import { scratchFolder } from "../support/processes.ts";

const all = ["memory", "pids", "cpu"];

/** Plain files in the place of a cgroup's. */
function fakeCgroup(files: Record<string, string>, folder = scratchFolder()): string {
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

test("a process's cgroups are found on a hybrid host, a unified one, and in a container", () => {
  const hybrid = [
    "30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw",
    "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset",
    "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
  ].join("\n");
  expect(ownPlaces(hybrid, "3:memory:/unmounted\n2:cpu,cpuacct:/a\n0::/a:b\n")).toEqual([
    { version: 1, folder: "/sys/fs/cgroup/cpu,cpuacct/a", controllers: ["cpu", "cpuacct"] },
    { version: 2, folder: "/sys/fs/cgroup/unified/a:b", controllers: [] },
  ]);
  const contained = String.raw`40 39 0:26 /docker/c1 /my\040cgroups rw - cgroup2 cgroup2 rw`;
  expect(ownPlaces(contained, "0::/docker/c1/x\n").map(({ folder }) => folder)).toEqual(["/my cgroups/x"]);
  expect(ownPlaces(contained, "0::/docker/c2\n")).toEqual([]);
  expect(ownPlaces(hybrid, "0::/../outside\n")).toEqual([]);
});

test("version 2 gets its own names for the limits, and no swap", () => {
  const bounds = boundsOf({ memory_mb: 64, processes: 2 ** 30, cpus: 0.25 }, "bubblewrap");
  const written = (controllers: string[]) =>
    settingsOf({ version: 2, folder: "", controllers }, bounds).map(({ file, value }) => `${file} ${value}`);
  expect(written(all)).toEqual([
    "memory.max 67108864",
    "memory.swap.max 0",
    "pids.max 4194304",
    "cpu.max 25000 100000",
  ]);
  expect(written(["pids"])).toEqual(["pids.max 4194304"]);
});

test("a group of version 2 is limited and read through that version's files", () => {
  const folder = fakeCgroup({
    "memory.max": "",
    "memory.events": "low 0\nmax 31\noom 3\noom_kill 2\noom_group_kill 0\n",
    "pids.events": "max 7\n",
    "cpu.stat": "usage_usec 1500000\nuser_usec 1000000\n",
  });
  const group = new Group([{ version: 2, folder, controllers: all }]);
  group.limit({ memoryBytes: 4096 });
  expect(readFileSync(join(folder, "memory.max"), "utf8")).toBe("4096");
  expect([group.memoryKills(), group.forksRefused(), group.cpuSeconds()]).toEqual([2, 7, 1.5]);
  expect(group.entrances).toEqual([join(folder, "cgroup.procs")]);
  expect(() => group.limit({ tasks: 16 }), "a limit that cannot be set").toThrow(/pids\.max/);
});

test("a cgroup's processes are moved aside only if it is delegated", async () => {
  const files = {
    "cgroup.controllers": "cpu io memory pids\n",
    "cgroup.type": "domain\n",
    "cgroup.subtree_control": "",
    "cgroup.procs": "",
  };
  const shared = fakeCgroup(files, join(fakeCgroup(files), "session.scope"));
  expect(await claimControllers(shared)).toEqual([]);
  expect([
    existsSync(join(shared, "drover.main")),
    readFileSync(join(shared, "cgroup.subtree_control"), "utf8"),
  ]).toEqual([false, ""]);

  const container = fakeCgroup({ ...files, "cgroup.procs": "41\n" });
  await claimControllers(container);
  expect(readFileSync(join(container, "drover.main", "cgroup.procs"), "utf8")).toBe("41");
  expect(readFileSync(join(container, "cgroup.subtree_control"), "utf8"), "while a process remains").toBe("");
  fakeCgroup({ "cgroup.procs": "" }, container);
  await claimControllers(container);
  expect(readFileSync(join(container, "cgroup.subtree_control"), "utf8")).toBe("+memory +pids +cpu");
  expect(homeOf(join(container, "drover.main"))).toBe(container);
});

test("a guest's own kernel is not charged to its quotas", () => {
  const quotas = { memory_mb: 64, processes: 16, cpus: 1 };
  expect(boundsOf(quotas, "gvisor")).toEqual({ memoryBytes: 192 * megabyte, cpus: 1 });
  expect(boundsOf(quotas, "microvm")).toEqual({ cpus: 1 });
  const bare = { memory: false, pids: false, cpu: false, disks: false };
  expect([enforcementOf(bare, "gvisor").memory_mb, enforcementOf(bare, "microvm").memory_mb]).toEqual([
    "watched",
    "kernel",
  ]);
});

test("a process cannot disguise itself by its name", () => {
  const stat = "12 (a) Z 1 (b) S 7 12 12 0 -1 0 0 0 0 0 100 50 25 25 20 0 3 0 99 0 0\n";
  expect(parseStat(stat)).toEqual({ pid: 12, parent: 7, state: "S", threads: 3, cpuSeconds: 2 });
});

test("an idle guest saves up no CPU time", () => {
  expect(debtAfter(debtAfter(0, 0, 3600, 0.5), 1, 1, 0.5)).toBe(0.5);
});

test("a guest that is held for its rate is not let go while the hand has it frozen", async () => {
  const done: string[] = [];
  const brake = new Brake({ freeze: async () => done.push("freeze") > 0, thaw: () => void done.push("thaw") });
  await Promise.all([brake.hold("rate"), brake.hold("hand")]);
  await brake.release("rate");
  expect(done).toEqual(["freeze"]);
  await brake.release("hand");
  expect(done).toEqual(["freeze", "thaw"]);
});
