import type { Driver, Host } from "../driver.ts";
import { launch, Stalled } from "../jailed/launch.ts";
import { jail } from "../jailed/layout.ts";
import { stage, unmet } from "../jailed/needs.ts";
import type { Furniture } from "../view.ts";
import { clockKeeper } from "./clock.ts";
import { dialectOf } from "./dialect.ts";
import { examineHardware, jailCommand } from "./hardware.ts";
import { packInitramfs } from "./initramfs.ts";
import { type Hardware, jailCapabilities, jailScript } from "./machine.ts";
import { watchForKills } from "./memory.ts";
import { microvmNeeds } from "./needs.ts";

/** QEMU's microvm machine: each guest has a Linux kernel of its own, and gets its files over virtiofs. */
export function microvmDriver(host: Host, furniture: Furniture): Driver {
  let shared: { kit: string; examined: Promise<Hardware> } | undefined;
  const prepare = () => {
    const kit = stage(microvmNeeds, host);
    packInitramfs(kit);
    return { kit, examined: examineHardware(host, furniture, kit) };
  };
  return {
    isolation: "microvm",
    showsVolumes: true,
    unavailable: () => (process.arch === "x64" ? unmet(microvmNeeds, host) : "it needs an x86-64 host"),
    async start(cell) {
      shared ??= prepare();
      const hardware = await shared.examined;
      const walls = jail(furniture, cell, shared.kit, jailCapabilities);
      const command = jailCommand(host, hardware, walls, ["bash", "-c", jailScript(cell, hardware)]);
      const boot = () => launch(cell, { command, dialect: dialectOf(cell, hardware) });
      // An emulated boot now and then stalls on a busy host, for a cause that is not known. No call has run by then.
      const { guest, init, console } = await boot().catch((error: unknown) =>
        error instanceof Stalled ? boot() : Promise.reject(error),
      );
      const thawed = clockKeeper(init);
      await thawed();
      return Object.assign(guest, { thawed, ranOutOfMemory: watchForKills(console) });
    },
  };
}
