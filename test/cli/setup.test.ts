import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { furnish } from "../../src/hand/drivers/furniture.ts";
import { stage } from "../../src/hand/drivers/jailed/needs.ts";
import { boots, examineHardware } from "../../src/hand/drivers/microvm/hardware.ts";
import { microvmNeeds } from "../../src/hand/drivers/microvm/needs.ts";
import { cacheDir, findProgram } from "../../src/host/programs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { installMs, orderedSession, perform, provideDriver } from "../support/drivers.ts";
import { droverBin, launch, scratchFolder } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";

test(
  "a driver that is not set up names the command that mends it, and works once that has run",
  async () => {
    await using rig = await new Rig().start();
    const session = await orderedSession(rig, { driver: "gvisor" });
    expect(await perform(session, "uname -r")).toEqual([expect.stringContaining("drover setup --sandbox gvisor")]);

    await provideDriver("gvisor", rig.server.home);
    const env = { PATH: process.env.PATH, HOME: rig.server.home };
    const { code, output } = await launch(process.execPath, [droverBin, "setup", "--sandbox", "gvisor"], { env }).ended;
    expect([code, output]).toEqual([0, expect.stringContaining("Driver gvisor: a guest starts")]);
    expect(await perform(session, "uname -r")).toEqual(["4.4.0\n"]);
  },
  installMs,
);

test(
  "the trial that KVM must pass tells a kernel that boots from one that does not",
  async () => {
    const home = scratchFolder();
    chmodSync(home, 0o755);
    await provideDriver("microvm", home);
    const host = {
      bubblewrap: findProgram("bwrap", process.env),
      cache: cacheDir({ HOME: home }),
      scratch: home,
      secretFolders: [],
    };
    const [furniture, kit] = [furnish(host), stage(microvmNeeds, host)];
    const emulated = { ...(await examineHardware(host, furniture, kit)), accelerator: "tcg" };
    expect(await boots(host, furniture, kit, emulated, limits.guestBootMs)).toBe(true);
    expect(await boots(host, furniture, kit, emulated, 50)).toBe(false);
  },
  installMs,
);
