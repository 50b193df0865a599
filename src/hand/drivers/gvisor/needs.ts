import { initPrograms, type Needs } from "../jailed/needs.ts";

/** Debian 12's runsc refuses a flag that its own `ls` and `stat` pass. Debian 13's is static, so it runs on any host. */
export const gvisorNeeds: Needs = {
  programs: { ...initPrograms, mount: "mount" },
  kit: { name: "gvisor", suite: "trixie", packages: ["runsc"], files: { runsc: "bin/runsc" } },
};
