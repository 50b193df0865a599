import { dirname, join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import { type Cell, guestSockets } from "../driver.ts";
import { type Furniture, sealedView, systemView, view } from "../view.ts";

/**
 * A guest with a kernel of its own has three roots, one inside the other.
 * - The jail is a bubblewrap sandbox with no network, in which runsc or QEMU runs.
 * - The machine is the root of that kernel. It holds init and the relays, which commands can neither see nor signal.
 * - The guest is what commands see: the same view of the cell as under any driver.
 */

/** In the jail. */
export const machinePath = "/machine";
/** In the jail and the machine: the driver's kit. */
export const kitPath = "/kit";
/** In the machine. */
export const guestPath = "/guest";
/** In the machine: init's script, and the socket of the command channel. */
export const handPath = "/hand";
export const channelSocket = "channel.sock";

/** In the guest. */
export const socketsPath = dirname(guestSockets.proxy);
export const scriptsPath = "/run/drover-scripts";
export const pipesPath = "/run/drover-pipes";

/** The host's folders that are shown at `handPath`, `socketsPath` and `scriptsPath`. */
export function channelFolders({ folder }: Pick<Cell, "folder">) {
  const root = join(folder, "channel");
  return { root, hand: join(root, "hand"), sockets: join(root, "sockets"), scripts: join(root, "scripts") };
}

export const machineEnv = { PATH: "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin" };

/** The arguments that make bubblewrap build a cell's jail. The driver's own programs get `capabilities` there. The filter is read from descriptor 3. */
export function jail(furniture: Furniture, cell: Cell, kit: string, capabilities: readonly string[]): string[] {
  const folders = channelFolders(cell);
  const guest = machinePath + guestPath;
  return [
    ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    [
      "--seccomp",
      "3",
      "--uid",
      "0",
      "--gid",
      "0",
      "--hostname",
      "sandbox",
      "--clearenv",
      "--setenv",
      "PATH",
      machineEnv.PATH,
    ],
    systemView(furniture),
    ["--proc", "/proc", "--dev", "/dev"],
    ...["/tmp", "/run", "/var"].map((path) => ["--size", `${limits.jailTmpBytes}`, "--tmpfs", path]),
    ["--perms", "755", "--dir", machinePath, ...systemView(furniture, machinePath)],
    ["--ro-bind", folders.hand, machinePath + handPath],
    view(furniture, cell, guest),
    ["--ro-bind", folders.sockets, guest + socketsPath, "--ro-bind", folders.scripts, guest + scriptsPath],
    ...["/proc", "/sys", "/dev", "/tmp"].map((path) => ["--dir", machinePath + path]),
    ...["/proc", "/dev", pipesPath].map((path) => ["--dir", guest + path]),
    ["--ro-bind", kit, kitPath, "--ro-bind", kit, machinePath + kitPath],
    ...capabilities.map((name) => ["--cap-add", `CAP_${name}`]),
    ["--remount-ro", "/dev", ...sealedView(cell, guest), "--remount-ro", "/", "--chdir", "/"],
  ].flat();
}
