import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { initPath } from "../jailed/init.ts";
import { kitPath, machineEnv } from "../jailed/layout.ts";
import { modules } from "./needs.ts";
import type { Share } from "./shares.ts";

/** Loads what it takes to mount the machine, and hands over to the init that lies there. */
const init = `#!/busybox sh
set -e
for module in ${modules.join(" ")}; do /busybox insmod $module; done
/busybox mkdir /machine
/busybox mount -t virtiofs -o nosuid,nodev ${"cached" satisfies Share} /machine
/busybox mount -t devtmpfs dev /machine/dev
/busybox mount -t proc proc /machine/proc
export PATH=${machineEnv.PATH}
# Were process 1 to exit, the kernel's panic would bury the cause.
exec /busybox switch_root /machine ${kitPath}/busybox sh -c '/bin/bash ${initPath} boot; reboot -f'
`;

/** Adds `initramfs` to the staged kit. */
export function packInitramfs(kit: string): void {
  writeFileSync(join(kit, "init"), init, { mode: 0o755 });
  const input = ["init", "busybox", ...modules].join("\n");
  const args = ["cpio", "-o", "-H", "newc", "-R", "0:0", "-F", "initramfs"];
  execFileSync(join(kit, "busybox"), args, { cwd: kit, env: {}, input, stdio: "pipe" });
}
