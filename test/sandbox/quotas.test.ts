import { existsSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { ownPlaces } from "../../src/hand/quotas/hierarchies.ts";
import { fieldOf, peek } from "../../src/hand/quotas/kernel-files.ts";
import type { Enforcement, Quotas } from "../../src/protocol/sandbox.ts";
import { obedient, order } from "../support/obedient.ts";
import { dropRoot } from "../support/ordinary-user.ts";
import { descendantsOf, isAlive, until } from "../support/processes.ts";
import { Rig, resultsOf } from "../support/rig.ts";
import { importRootfs } from "../support/rootfs.ts";

// Every load here has an end of its own, at a size that the host would bear if no quota held.

const MB = 1024 * 1024;
const ended = "All of its processes were ended";

const cgroupsOf = (pid: number) =>
  ownPlaces(peek("/proc/self/mountinfo"), peek(`/proc/${pid}/cgroup`))
    .map(({ folder }) => folder)
    .filter((folder) => /\/drover-[^/]+\/\d+$/.test(folder));

/** The first word of whichever of these files a process's cgroups have. */
const cgroupValue = (pid: number, ...files: string[]) =>
  cgroupsOf(pid)
    .flatMap((folder) => files.map((file) => peek(join(folder, file))))
    .find(Boolean)
    ?.split(/\s/)[0];

const isSignalStopped = (pid: number) => peek(`/proc/${pid}/stat`).includes(") T ");
const isFrozen = (pid: number) => isSignalStopped(pid) || cgroupValue(pid, "cgroup.freeze") === "1";

describe.each(["the tests' own user", "an ordinary user"])("as %s", (user) => {
  const rig = new Rig();
  let enforcement: Enforcement;
  let neighbour: Awaited<ReturnType<typeof sandbox>>;
  let marks = 0;

  async function sandbox(quotas: Quotas, more = {}) {
    const session = await rig.sessionIn({ quotas, pool_max: 0, ...more }, obedient);
    const run = async (command: string) => resultsOf(await session.turn(order("bash", { command }))).join();
    /** Leaves a process running there, and returns the host's id for it. */
    const plant = async () => {
      const sleep = `sleep ${1000 + marks++}`;
      await run(`${sleep} &`);
      return (await until(() => descendantsOf(rig.server.handPid).find(({ command }) => command === sleep))).pid;
    };
    const expectUnharmed = async () => {
      expect(await run("echo again")).toMatch(/^again\n/);
      await session.expectUsable();
      expect(await neighbour.run("cat /tmp/kept")).toBe("kept\n");
    };
    return { session, run, plant, expectUnharmed };
  }

  beforeAll(async () => {
    if (user === "an ordinary user") dropRoot(rig.server);
    await rig.start();
    neighbour = await sandbox({});
    await neighbour.run("echo kept > /tmp/kept");
    const { body } = await rig.http("GET", "/drover/v1/hands");
    enforcement = body.data[0].drivers.find(({ name }) => name === "bubblewrap").quotas;
  });
  afterEach(() => rig.expectNoFaults());
  afterAll(() => rig[Symbol.asyncDispose]());

  /** The kernel has the limit just where the registry says so. */
  function confirm(quota: keyof Quotas, found: string | undefined, wanted: number) {
    expect([enforcement[quota], found]).toEqual(found ? ["kernel", `${wanted}`] : ["watched", undefined]);
  }
  const confirmMemory = (pid: number) =>
    confirm("memory_mb", cgroupValue(pid, "memory.limit_in_bytes", "memory.max"), 64 * MB);

  test("filling memory ends that command, and spares the sandbox's other processes", async () => {
    const { run, plant, expectUnharmed } = await sandbox({ memory_mb: 64 });
    const bystander = await plant();
    confirmMemory(bystander);
    const hold = (megabytes: number, seconds: number) =>
      run(`python3 -c 'import time; held = b"x" * ${megabytes * MB}; time.sleep(${seconds}); print("held", 1 + 1)'`);
    expect(await hold(16, 0.3)).toBe("held 2\n");
    const result = await hold(256, 20);
    expect(result).toContain("memory limit of 64 MB");
    expect(result).not.toContain("held 2");
    expect(isAlive(bystander)).toBe(true);
    await expectUnharmed();
  });

  test("files in /tmp count as memory, and do not leave the sandbox without any", async () => {
    const { run, plant, expectUnharmed } = await sandbox({ memory_mb: 64 });
    confirmMemory(await plant());
    const result = await run("echo safe > file; head -c 256M /dev/zero > /tmp/fill; sleep 20");
    expect(result).toMatch(new RegExp(`memory limit of 64 MB.*${ended}`, "s"));
    expect(await run("cat file; ls /tmp")).toMatch(/^safe\n(?!fill)/);
    await expectUnharmed();
  });

  test("a fork bomb is ended with all its processes", async () => {
    const { run, plant, expectUnharmed } = await sandbox({ processes: 32 });
    const bystander = await plant();
    expect([enforcement.processes, await run("ulimit -Hu")]).toEqual(["kernel", "32\n"]);
    const bomb = "bomb() { if (($1)); then bomb $(($1 - 1)) & bomb $(($1 - 1)) & fi; sleep 19; }; bomb 8";
    expect(await run(bomb)).toMatch(new RegExp(`limit of 32 processes.*${ended}`, "s"));
    await until(() => !isAlive(bystander));
    expect(descendantsOf(rig.server.handPid).filter(({ command }) => command === "sleep 19")).toEqual([]);
    await expectUnharmed();
  });

  test("filling the disk ends that command, and the next can make room", async () => {
    const { run, expectUnharmed } = await sandbox({ disk_mb: 16 }, { checkpoints: { enabled: false } });
    const size = Number(await run("df -m --output=size . | tail -1"));
    expect(enforcement.disk_mb).toBe(size <= 16 ? "kernel" : "watched");
    // In a folder that is closed even to its owner.
    const result = await run(
      "mkdir hidden; { chmod 0 hidden; head -c 64M /dev/zero; } > hidden/fill; sleep 20; echo on",
    );
    expect(result).toContain("disk limit of 16 MB");
    expect(result).not.toMatch(/^on$/m);
    expect(await run("sleep 0.3; echo still")).toMatch(/^still\n.*disk limit of 16 MB/s);
    expect(await run("sleep 0.3; chmod 700 hidden; rm -r hidden; head -c 4M /dev/zero > fits; echo freed")).toBe(
      "freed\n",
    );
    await expectUnharmed();
  });

  test("CPU time runs out for a command, and for what a command leaves behind", async () => {
    const { run, plant, expectUnharmed } = await sandbox({ cpu_seconds: 1 });
    expect(enforcement.cpu_seconds).toBe("watched");
    const bystander = await plant();
    const spin = "timeout 20 sh -c 'while :; do :; done'";
    const result = await run(spin);
    expect([result, isAlive(bystander)]).toEqual([expect.stringContaining("its 1 s of CPU time"), true]);

    expect(await run(`${spin} &`)).toBe("(no output)");
    await until(() => !isAlive(bystander));
    expect(await run("echo next")).toMatch(new RegExp(`^next\n.*its 1 s of CPU time.*${ended}`, "s"));
    await expectUnharmed();
  });

  test("a sandbox is held back to its CPU rate", async () => {
    const { session, run, plant, expectUnharmed } = await sandbox({ cpus: 0.1 });
    const pid = await plant();
    confirm("cpus", cgroupValue(pid, "cpu.cfs_quota_us", "cpu.max"), 10_000);
    const running = run("touch begun; while [[ ! -e enough ]] && ((SECONDS < 40)); do :; done; echo finished");
    await until(() => session.file("begun") !== undefined);
    const throttled = () =>
      Math.max(0, ...cgroupsOf(pid).map((folder) => fieldOf(peek(join(folder, "cpu.stat")), "nr_throttled")));
    const before = throttled();
    await until(() => (enforcement.cpus === "kernel" ? throttled() > before : isFrozen(pid)));
    writeFileSync(join(session.workspace, "enough"), "");
    expect(await running).toBe("finished\n");
    await expectUnharmed();
  });

  test("a paused sandbox stands still, and goes on as it was", async () => {
    const { session, run, plant, expectUnharmed } = await sandbox({}, { pause_after_seconds: 1 });
    const pid = await plant();
    await run(
      "sleep 900 & kill -STOP $!; echo $! > stopped; (for i in {1..3000}; do echo >> ticks; sleep 0.01; done) &",
    );
    // It is also frozen for a moment after each call.
    await until(async () => {
      const [frozen, ticks] = [isFrozen(pid), session.file("ticks")];
      await setTimeout(300);
      return frozen && isFrozen(pid) && session.file("ticks") === ticks;
    });
    const ticks = session.file("ticks")?.length;
    const wake = `until (($(wc -l < ticks) > ${ticks})); do sleep 0.01; done; cut -d' ' -f3 /proc/$(cat stopped)/stat`;
    expect(await run(wake)).toBe("T\n");
    await expectUnharmed();
  });

  test("the filter refuses the kernel's rarer parts, and lets a debugger trace", async () => {
    const { run, session } = await sandbox({});
    const keyctl = process.arch === "x64" ? 250 : 219;
    const program = `
import ctypes, errno, os, signal
libc = ctypes.CDLL(None, use_errno=True)
for attempt in (lambda: libc.syscall(${keyctl}, 0, -3, 0), lambda: libc.syscall(425, 1, 0), lambda: libc.ioctl(0, 0x5412, b"x"), lambda: libc.socket(38, 5, 0)):
    print(errno.errorcode[ctypes.get_errno()] if attempt() < 0 else "allowed")
if (child := os.fork()) == 0:
    os._exit(libc.ptrace(0, 0, 0, 0))
print("traced", os.waitpid(child, 0)[1])`;
    expect(await run(`python3 -c '${program}'`)).toBe("EPERM\nENOSYS\nEPERM\nEAFNOSUPPORT\ntraced 0\n");
    expect(await run("touch file; chown 5:5 file")).toContain("Invalid argument");
    await session.expectUsable();
  });

  test("deleting a session leaves no process, cgroup, mount or folder", async () => {
    const { session, plant } = await sandbox({ disk_mb: 16, cpus: 1 });
    const pid = await plant();
    const [cgroups, folder] = [cgroupsOf(pid), realpathSync(session.folder)];
    const isMounted = () => peek(`/proc/${rig.server.handPid}/mountinfo`).includes(basename(folder));
    expect(isMounted()).toBe(enforcement.disk_mb === "kernel");
    await rig.client.beta.sessions.delete(session.id);
    await until(() => !existsSync(folder));
    expect([isAlive(pid), isMounted(), cgroups.filter(existsSync)]).toEqual([false, false, []]);
  });

  test("a frozen sandbox dies with its hand, and the next hand clears up and finds its files", async () => {
    const options = { pause_after_seconds: 1, checkpoints: { enabled: false } };
    const { session, run, plant } = await sandbox({ disk_mb: 16 }, options);
    await run("echo lasting > file");
    const pid = await plant();
    const cgroups = cgroupsOf(pid).map(dirname);
    await until(() => isFrozen(pid));
    await rig.server.killHand();
    await until(() => !isAlive(pid));
    expect(await run("cat file")).toMatch(/^lasting\n/);
    expect(cgroups.filter(existsSync)).toEqual([]);
    await session.expectUsable();
  });
});

test("on an image a change of owner succeeds and does nothing", async () => {
  await using rig = await new Rig().start();
  const { name } = await importRootfs(rig);
  const session = await rig.sessionIn({ image: name }, obedient);
  const command = "touch file; chown 5:5 file && stat -c %u:%g file";
  expect(resultsOf(await session.turn(order("bash", { command })))).toEqual(["0:0\n"]);
  await session.expectUsable();
});
