/** @module-tag slow */
import { once } from "node:events";
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { cellAt, prepareCell } from "../../src/hand/cell.ts";
import { fileServerFilter } from "../../src/hand/drivers/bubblewrap/seccomp.ts";
import { furnish } from "../../src/hand/drivers/furniture.ts";
import { ownDrivers } from "../../src/hand/drivers/index.ts";
import { spawnJail } from "../../src/hand/drivers/jailed/launch.ts";
import { channelFolders, jail } from "../../src/hand/drivers/jailed/layout.ts";
import { forward } from "../../src/hand/forward.ts";
import { Cgroups } from "../../src/hand/quotas/cgroups.ts";
import { WatchedDisk } from "../../src/hand/quotas/disk.ts";
import { Meter } from "../../src/hand/quotas/meter.ts";
import { openWarden } from "../../src/hand/quotas/open.ts";
import { signalFreezer } from "../../src/hand/quotas/process-tree.ts";
import { cacheDir, findProgram } from "../../src/host/programs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { installMs, provideDriver } from "../support/drivers.ts";
import { fakeTimers } from "../support/fake-timers.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { bound, edge } from "./support.ts";

/** Real guests, started in this process so that the test can move their drivers' clock. */

const home = scratchFolder();
const bubblewrap = findProgram("bwrap", process.env);
beforeAll(async () => {
  for (const driver of ["gvisor", "microvm"]) await provideDriver(driver, home);
}, installMs);

/** With `isHeld`, bubblewrap does not start before `letGo`. */
function bench({ quotas = {}, isHeld = false } = {}) {
  const folder = scratchFolder();
  chmodSync(folder, 0o755);
  const [gate, held] = [join(folder, "gate"), join(folder, "held")];
  const waiting = `for _ in $(seq 2000); do [ -e ${gate} ] && exec ${bubblewrap} "$@"; sleep 0.05; done`;
  writeFileSync(held, `#!/bin/sh\n${waiting}`, { mode: 0o755 });
  const host = {
    bubblewrap: isHeld ? held : bubblewrap,
    cache: cacheDir({ HOME: home }),
    scratch: folder,
    secretFolders: [],
  };
  const entrances = vi.fn(() => []);
  const cell = cellAt(folder, { mounts: [], quotas, entrances });
  prepareCell(cell);
  async function start(driver = "bubblewrap") {
    const guest = await ownDrivers(host).get(driver).start(cell);
    onTestFinished(() => guest.stop());
    return guest;
  }
  /** Resolves once the driver has spawned that many times, and has set its deadline. */
  const spawned = (count = 1) => until(() => entrances.mock.calls.length === count && vi.getTimerCount() > 0);
  return { host, cell, start, spawned, letGo: () => writeFileSync(gate, "") };
}

async function run(guest, script, signal = new AbortController().signal) {
  let printed = "";
  const hear = (chunk) => (printed += chunk);
  await guest.run({ script, stdout: hear, stderr: hear, signal });
  return printed;
}

describe("a start", () => {
  const taking = (driver) => async (ms) => {
    const { start, spawned, letGo } = bench({ isHeld: true });
    fakeTimers();
    const starting = start(driver);
    await spawned();
    vi.advanceTimersByTime(ms);
    letGo();
    expect(await run(await starting, "echo up")).toBe("up\n");
  };
  const late = /did not start in time/;
  bound("sandboxStartMs", "of bubblewrap", late, taking("bubblewrap"), { at: limits.sandboxStartMs - 1 });
  bound("guestBootMs", "of gVisor", late, taking("gvisor"), { at: limits.guestBootMs - 1 });

  test("guestBootMs: a microVM gets a second try, and no third", async () => {
    const { start, spawned } = bench({ isHeld: true });
    fakeTimers();
    const outcome = start("microvm").catch(String);
    for (const count of [1, 2]) {
      await spawned(count);
      vi.advanceTimersByTime(limits.guestBootMs);
    }
    expect(await outcome).toMatch(late);
  });
});

edge(
  "killGraceMs",
  "a command that outlasts it takes its guest along",
  async (ms, isPast) => {
    const guest = await bench().start();
    const stop = new AbortController();
    const running = run(guest, "sleep 100", stop.signal);
    await setImmediate();
    const freezer = signalFreezer(guest.pid);
    expect(await freezer.freeze()).toBe(true);
    fakeTimers();
    stop.abort();
    vi.advanceTimersByTime(ms);
    freezer.thaw();
    await running;
    expect(await run(guest, "echo up")).toBe(isPast ? "" : "up\n");
    vi.useRealTimers();
  },
  { at: limits.killGraceMs - 1 },
);

edge("lingeringPipesMax", "the oldest background process loses its output", async (count, isPast) => {
  const guest = await bench().start();
  await run(guest, "mkfifo gate; touch said");
  const writer = (n) => `exec 5<>gate 2>&-; (trap '' PIPE; read -u 5; echo; echo ${n}:$? >>said) &`;
  for (let n = 0; n < count; n++) await run(guest, writer(n));
  const said = await run(
    guest,
    `seq ${count} 1<>gate; until (($(wc -l <said) == ${count})); do sleep 0.05; done; grep -v :0 said`,
  );
  expect(said).toBe(isPast ? "0:1\n" : "");
});

bound("jailTmpBytes", "each of the jail's own folders", /(No space left.*){3}/s, async (bytes) => {
  const { host, cell } = bench();
  for (const folder of Object.values(channelFolders(cell))) mkdirSync(folder);
  const filter = join(cell.folder, "filter");
  writeFileSync(filter, fileServerFilter(process.arch, { asRoot: false, unsupported: [] }));
  const script = `for folder in /tmp /run /var; do head -c ${bytes} /dev/zero >$folder/a; done; echo tried`;
  const line = [bubblewrap, ...jail(furnish(host), cell, host.scratch, []), "sh", "-c", script];
  const said = await spawnJail({ line }, { files: [filter] }).ended;
  if (said !== "tried") throw new Error(said);
});

bound(
  "forwardConnectMs",
  "into a guest that stands still",
  /nothing in the sandbox answers/,
  async (ms) => {
    const guest = await bench().start();
    await run(
      guest,
      "socat TCP-LISTEN:8000,fork PIPE &>/dev/null & until : </dev/tcp/127.0.0.1/8000; do sleep 0.1; done",
    );
    const freezer = signalFreezer(guest.pid);
    expect(await freezer.freeze()).toBe(true);
    fakeTimers();
    const sandbox = { use: () => new DisposableStack(), awake: async () => ({ guest }), closed: AbortSignal.any([]) };
    const connecting = forward(sandbox, 8000);
    await until(() => vi.getTimerCount() > 0);
    vi.advanceTimersByTime(ms);
    vi.useRealTimers();
    freezer.thaw();
    const socket = await connecting;
    socket.write("echo");
    expect(String(await once(socket, "data"))).toBe("echo");
  },
  { at: limits.forwardConnectMs - 1 },
);

describe("the warden", () => {
  /** It has no cgroups, which would take this process in. */
  async function enclosed(isolation = "bubblewrap") {
    const { cell, start } = bench({ quotas: { processes: 32 } });
    const guest = await start();
    onTestFinished(() => void vi.restoreAllMocks());
    const none = await Cgroups.open("test", []);
    vi.spyOn(Cgroups, "open").mockResolvedValue(none);
    const warden = await openWarden("test");
    fakeTimers("setInterval", "clearInterval", "performance");
    return { guest, enclosure: await warden.enclose(guest, cell, isolation) };
  }
  /** How many there have been after each of these waits. */
  async function countsAfter(waits, count) {
    const counts = [];
    for (const ms of waits) counts.push(await vi.advanceTimersByTimeAsync(ms).then(count));
    return counts;
  }

  test.each([
    ["quotaIdleLookMs", "between calls"],
    ["quotaLookMs", "during a call"],
  ])("%s: measures a guest that often %s", async (limit) => {
    const { enclosure } = await enclosed();
    const read = vi.spyOn(Meter.prototype, "read");
    read.mockReturnValue({ cpuSeconds: 0, memory: "within", outOfProcesses: false });
    if (limit === "quotaLookMs") enclosure.watch();
    const ms = limits[limit];
    expect(await countsAfter([ms - 1, 1, 9 * ms], () => read.mock.calls.length)).toEqual([0, 1, 10]);
  });

  test("diskRecountMs: counts a busy guest's files that often, whatever the host's free space", async () => {
    const { enclosure } = await enclosed();
    const overran = vi.spyOn(WatchedDisk.prototype, "overran").mockResolvedValue(false);
    enclosure.watch();
    const counts = () => overran.mock.calls.filter(([{ routine }]) => routine).length;
    expect(await countsAfter([limits.diskRecountMs - 1, 1, limits.diskRecountMs], counts)).toEqual([0, 1, 2]);
  });

  test("censusEveryMs: asks a guest with a kernel of its own to count, and ends one that is full", async () => {
    const { guest, enclosure } = await enclosed("gvisor");
    const asked = vi.spyOn(guest, "run");
    const watch = enclosure.watch();
    const askings = () => asked.mock.calls.length;
    const waits = [limits.censusEveryMs, limits.quotaLookMs];
    expect(await countsAfter(waits, askings)).toEqual([0, 1]);
    await asked.mock.results[0].value;
    await run(guest, "for _ in {1..26}; do sleep 100 & done");
    asked.mockClear();
    expect([watch.signal.aborted, await countsAfter(waits, askings)]).toEqual([false, [0, 1]]);
    await until(() => watch.signal.aborted);
    expect(await watch.end()).toContain("The sandbox reached its limit of 32 processes and threads.");
  });
});
