import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Brake } from "../../src/hand/quotas/brake.ts";
import { WatchedDisk } from "../../src/hand/quotas/disk.ts";
import { GuestEnclosure } from "../../src/hand/quotas/enclosure.ts";
import { Group } from "../../src/hand/quotas/group.ts";
import { Ticker } from "../../src/hand/quotas/ticker.ts";
import { limits } from "../../src/protocol/limits.ts";
import { fakeTimers } from "../support/fake-timers.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import { bound, edge } from "./support.ts";

test("rateHoldMsMax: a guest is held for its debt, and for no longer than that at a time", async () => {
  fakeTimers("performance");
  async function heldFor(debtMs) {
    let thawedAt;
    const brake = new Brake({ freeze: async () => true, thaw: () => (thawedAt = performance.now()) });
    for (const usedMs of [0, debtMs]) brake.pace(usedMs / 1000, 1);
    const heldAt = performance.now();
    await vi.advanceTimersByTimeAsync(debtMs);
    return thawedAt - heldAt;
  }
  const ms = limits.rateHoldMsMax;
  expect([await heldFor(ms / 2), await heldFor(ms), await heldFor(10 * ms)]).toEqual([ms / 2, ms, ms]);
});

bound("freezeMs", "a guest that does not stop is thawed", /could not be frozen within 10000 ms/, async (ms) => {
  const folder = scratchFolder();
  const write = (name, text) => writeFileSync(join(folder, name), text);
  for (const name of ["cgroup.freeze", "cgroup.events"]) write(name, "frozen 0");
  const group = new Group([{ version: 2, folder, controllers: ["cpu"] }]);
  const ticker = new Ticker(2 ** 30);
  const tickers = { busy: ticker, idle: ticker };
  const enclosure = new GuestEnclosure({ guest: { alive: true }, group, quotas: {}, tickers });
  // Each look at the clock comes after one at the cgroup. At the second, this much has passed and the guest then stops.
  const now = vi.spyOn(performance, "now").mockReturnValueOnce(0).mockReturnValueOnce(0);
  now.mockImplementation(() => write("cgroup.events", "frozen 1") ?? ms);
  await enclosure.freeze().finally(() => {
    now.mockRestore();
    expect(readFileSync(join(folder, "cgroup.freeze"), "utf8")[0]).toBe(ms > limits.freezeMs ? "0" : "1");
  });
});

/** A watched disk that is over its limit. */
async function overfull() {
  const folder = scratchFolder();
  const disk = new WatchedDisk(folder, 4096);
  const write = (name, bytes) => writeFileSync(join(folder, name), Buffer.alloc(bytes, 1));
  write("first", 65_536);
  return { write, overran: () => disk.overran({ routine: true }) };
}

edge("diskSlackBytes", "a sandbox that is over its limit may write that much more", async (bytes, isPast) => {
  const { write, overran } = await overfull();
  expect(await overran()).toBe(true);
  write("more", bytes);
  expect(await overran()).toBe(isPast);
});

test("diskToolMs: a count that takes longer is given up", async () => {
  const { overran } = await overfull();
  const programs = join(scratchFolder(), "bin");
  mkdirSync(programs);
  writeFileSync(join(programs, "du"), "#!/bin/sh\nexec sleep 600", { mode: 0o755 });
  {
    using _ = lowering({ diskToolMs: 200 });
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("PATH", `${programs}:${process.env.PATH}`);
    expect(await overran()).toBe(false);
  }
  writeFileSync(join(programs, "du"), '#!/bin/sh\nsleep 0.3; exec /usr/bin/du "$@"');
  expect(await overran()).toBe(true);
});
