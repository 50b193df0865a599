import { limits } from "../../../protocol/limits.ts";
import type { Quotas } from "../../../protocol/sandbox.ts";
import { quote } from "../../../protocol/text.ts";
import { type Cell, guestSockets } from "../driver.ts";
import { channelSocket, guestPath, handPath, kitPath, machinePath } from "../jailed/layout.ts";
import { virtiofsd } from "./needs.ts";
import { bridge, listening, ports } from "./network.ts";
import { shares } from "./shares.ts";

/** The host's side of a microVM: what runs in its jail. */

/** What a virtual machine must know of its host. */
export interface Hardware {
  readonly accelerator: "kvm" | "tcg";
  readonly cores: number;
  /** The rate of the time-stamp counter, which an emulated guest shares with the host and cannot measure well. */
  readonly tscKhz: number;
  readonly openFilesMax: number;
}

const MB = 1024 * 1024;
export const memoryBytesOf = ({ memory_mb }: Quotas) => (memory_mb ? memory_mb * MB : limits.vmMemoryBytes);

/** x86-64-v2, which is what most packages are built for. Emulated AVX would only slow the C library down. */
const emulatedCpu = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand";

/** QEMU's command line up to the devices. With no more, the kernel boots, finds no root, and QEMU exits. */
export function bareQemu({ accelerator, tscKhz }: Pick<Hardware, "accelerator" | "tscKhz">, kit: string): string[] {
  const kernelOptions = [
    "console=ttyS0 loglevel=4 panic=-1 reboot=t random.trust_cpu=on",
    // After a pause, the kernel's watchdog would otherwise give up the one clock that went on running.
    accelerator === "tcg" ? `tsc=reliable tsc_early_khz=${tscKhz} no_timer_check` : "",
    // Emulation makes these slow, and the boundary that counts is around the whole machine.
    accelerator === "tcg" ? "mitigations=off init_on_alloc=0 norandmaps cryptomgr.notests" : "",
  ];
  return [
    ["qemu-system-x86_64", "-M", "microvm,acpi=on,rtc=on", "-nodefaults", "-no-user-config", "-no-reboot"],
    accelerator === "kvm" ? ["-accel", "kvm", "-cpu", "host"] : ["-accel", "tcg,tb-size=256", "-cpu", emulatedCpu],
    ["-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"],
    ["-display", "none", "-serial", "stdio", "-kernel", `${kit}/vmlinuz`, "-append", kernelOptions.join(" ")],
  ].flat();
}

export function qemu({ quotas }: Pick<Cell, "quotas">, hardware: Hardware): string[] {
  const memory = `${(memoryBytesOf(quotas) + limits.vmKernelBytes) / MB}M`;
  const cpus = Math.min(Math.ceil(quotas.cpus ?? 1), hardware.cores, limits.vmCpusMax);
  return [
    bareQemu(hardware, kitPath),
    ["-initrd", `${kitPath}/initramfs`, "-smp", `${cpus}`, "-m", memory],
    ["-object", `memory-backend-memfd,id=memory,size=${memory},share=on`, "-M", "memory-backend=memory"],
    ...Object.keys(shares).flatMap((tag) => [
      ["-chardev", `socket,id=${tag},path=/run/${tag}`],
      ["-device", `vhost-user-fs-device,chardev=${tag},tag=${tag}`],
    ]),
    ["-global", "virtio-mmio.force-legacy=false"],
    ["-netdev", "user,id=hand,ipv6=off", "-device", "virtio-net-device,netdev=hand"],
  ].flat();
}

/** For virtiofsd, within the jail's user namespace. None of them can change a mount, and QEMU has none. */
export const jailCapabilities = [
  ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD"],
  ["SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"],
].flat();

/** What runs in the jail. When any part of it ends, all do. */
export function jailScript(cell: Pick<Cell, "quotas">, hardware: Hardware): string {
  const share = ([tag, caching]: [string, string]) =>
    `${virtiofsd} --socket-path=/run/${tag} --rlimit-nofile=${hardware.openFilesMax} \
      -o source=${machinePath},sandbox=chroot,announce_submounts,log_level=err,${caching} &`;
  const powerless = "setpriv --bounding-set=-all --inh-caps=-all";
  const leadOut = (port: number, socket: string) =>
    `${powerless} ${bridge} TCP-LISTEN:${port},bind=127.0.0.1,nodelay,${listening} UNIX-CONNECT:${machinePath}${socket} 2>/dev/null &`;
  return `
    ${Object.entries(shares).map(share).join("\n")}
    servers=$(jobs -p)
    ${leadOut(ports.channel, `${handPath}/${channelSocket}`)}
    ${leadOut(ports.proxy, guestPath + guestSockets.proxy)}
    ${leadOut(ports.forward, guestPath + guestSockets.forward)}
    for tag in ${Object.keys(shares).join(" ")}; do
      until [[ -S /run/$tag ]]; do for pid in $servers; do kill -0 $pid || exit; done; sleep 0.01; done
    done
    ${powerless} ${qemu(cell, hardware).map(quote).join(" ")} &
    wait -n`;
}
