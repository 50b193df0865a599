import { limits } from "../../../protocol/limits.ts";
import type { Cell } from "../driver.ts";
import { type Furniture, guestEnvOf, guestIdOf, sealedView, view } from "../view.ts";

/** Where the guest finds its scripts and pipes. */
export const channelPath = "/run/drover";

/** The arguments that make bubblewrap confine a program in a cell. */
export function confine(furniture: Furniture, cell: Cell, channel: string): string[] {
  const id = `${guestIdOf(cell)}`;
  return [
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    // As process 1 the supervisor cannot be killed from inside, and no process there shows the host's command line.
    ["--as-pid-1", "--uid", id, "--gid", id, "--hostname", "sandbox", "--clearenv"],
    ...Object.entries(guestEnvOf(cell)).map(([name, value]) => ["--setenv", name, value]),
    view(furniture, cell),
    ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"],
    ["--size", `${limits.sandboxShmBytes}`, "--tmpfs", "/dev/shm"],
    ["--ro-bind", channel, channelPath],
    ["--remount-ro", "/dev", ...sealedView(cell), "--chdir", "/"],
  ].flat();
}
