import type { Driver, Host } from "../driver.ts";
import { launch } from "../jailed/launch.ts";
import { jail } from "../jailed/layout.ts";
import { stage, unmet } from "../jailed/needs.ts";
import type { Furniture } from "../view.ts";
import { bundleOf, dialectOf, jailCapabilities, runscOf, unsupported } from "./bundle.ts";
import { gvisorNeeds } from "./needs.ts";

/** gVisor: a kernel in user space answers the guest's system calls. Its clock is the host's. */
export function gvisorDriver(host: Host, furniture: Furniture): Driver {
  let kit: string | undefined;
  return {
    isolation: "gvisor",
    showsVolumes: true,
    unavailable: () => unmet(gvisorNeeds, host),
    async start(cell) {
      kit ??= stage(gvisorNeeds, host);
      const command = {
        line: [host.bubblewrap, ...jail(furniture, cell, kit, jailCapabilities), ...runscOf(cell)] as const,
      };
      const files = { "config.json": JSON.stringify(bundleOf(cell)) };
      return (await launch(cell, { command, dialect: dialectOf(cell), unsupported, files })).guest;
    },
  };
}
