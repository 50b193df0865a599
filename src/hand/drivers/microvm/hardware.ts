import { accessSync, constants, readFileSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { limits } from "../../../protocol/limits.ts";
import { guestUser } from "../../cell.ts";
import type { Host } from "../driver.ts";
import { systemProgram } from "../furniture.ts";
import { type JailCommand, spawnJail } from "../jailed/launch.ts";
import { kitPath, machineEnv } from "../jailed/layout.ts";
import { type Furniture, systemView } from "../view.ts";
import { bareQemu, type Hardware } from "./machine.ts";

const kvmDevice = "/dev/kvm";

/** Chooses KVM only if a kernel really boots with it. Inside some virtual machines it opens, and then runs nothing. */
export async function examineHardware(host: Host, furniture: Furniture, kit: string): Promise<Hardware> {
  const number = (file: string, pattern: RegExp) => Number(pattern.exec(readFileSync(file, "utf8"))?.[1]);
  const emulated: Hardware = {
    accelerator: "tcg",
    cores: availableParallelism(),
    // Linux derives BogoMIPS from that counter, and does not say its rate in any other way.
    tscKhz: Math.round(number("/proc/cpuinfo", /^bogomips\s*: ([\d.]+)/m) * 500),
    openFilesMax: number("/proc/self/limits", /^Max open files +\d+ +(\d+)/m),
  };
  const native: Hardware = { ...emulated, accelerator: "kvm" };
  return mayOpenKvm() && (await boots(host, furniture, kit, native, limits.kvmProbeMs)) ? native : emulated;
}

function mayOpenKvm(): boolean {
  try {
    accessSync(kvmDevice, constants.R_OK | constants.W_OK);
    const { mode, gid } = statSync(kvmDevice);
    return !guestUser || (mode & 0o006) === 0o006 || ((mode & 0o060) === 0o060 && gid !== 0);
  } catch {
    return false;
  }
}

/** Whether the kernel gets as far as looking for its root. */
export async function boots(host: Host, furniture: Furniture, kit: string, hardware: Hardware, withinMs: number) {
  const walls = [
    ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--setenv", "PATH", machineEnv.PATH],
    [...systemView(furniture), "--dev", "/dev", "--ro-bind", kit, kitPath],
  ].flat();
  const probe = spawnJail(jailCommand(host, hardware, walls, bareQemu(hardware, kitPath)));
  const deadline = setTimeout(probe.kill, withinMs);
  const said = await probe.ended;
  clearTimeout(deadline);
  return said.includes("Unable to mount root");
}

/** Starts `program` within `walls`, and lets it reach KVM if that is to be used. */
export function jailCommand(host: Host, { accelerator }: Hardware, walls: string[], program: string[]): JailCommand {
  if (accelerator === "tcg") return { line: [host.bubblewrap, ...walls, ...program] };
  const line = [host.bubblewrap, ...walls, "--dev-bind", kvmDevice, kvmDevice, ...program] as const;
  const { gid } = statSync(kvmDevice);
  if (!guestUser || gid === 0) return { line };
  // Node cannot give a child a supplementary group.
  const user = [`--reuid=${guestUser.uid}`, `--regid=${guestUser.gid}`, `--groups=${gid}`];
  return { line: [systemProgram("setpriv") ?? "setpriv", ...user, ...line], keepsUser: true };
}
