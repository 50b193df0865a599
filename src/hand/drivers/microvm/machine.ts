import { basename, join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import type { Quotas } from "../../../protocol/sandbox.ts";
import { quote } from "../../../protocol/text.ts";
import { type Cell, type GuestSocket, guestSockets } from "../driver.ts";
import { type Dialect, pipes, processesOf } from "../jailed/init.ts";
import {
  channelSocket,
  guestPath,
  handPath,
  kitPath,
  machinePath,
  pipesPath,
  scriptsPath,
  socketsPath,
} from "../jailed/layout.ts";
import { shares } from "./initramfs.ts";
import { virtiofsd } from "./needs.ts";

/** What a virtual machine must know of its host. */
export interface Hardware {
  readonly accelerator: "kvm" | "tcg";
  readonly cores: number;
  /** The rate of the time-stamp counter, which an emulated guest shares with the host and cannot measure well. */
  readonly tscKhz: number;
  readonly openFilesMax: number;
}

const MB = 1024 * 1024;
const memoryMbOf = ({ memory_mb }: Quotas) => memory_mb ?? limits.vmMemoryBytes / MB;

/**
 * Connections leave by QEMU's user-mode network, whose gateway is the jail's own loopback. Each port there leads to one unix
 * socket of the hand. Only init and its relays have that network.
 */
const gateway = "10.0.2.2";
const ports = { channel: 7000, proxy: 7001, forward: 7002 };
const bridge = `socat -b 65536 -t ${limits.egressIdleMs / 1000}`;
const listening = `fork,backlog=${limits.egressConnectionsMax}`;

/** x86-64-v2, which is what most packages are built for. Emulated AVX would only slow the C library down. */
const emulatedCpu = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand";

/** QEMU's command line up to the devices. With no more, the kernel boots, finds no root, and QEMU exits. */
export function bareQemu({ accelerator, tscKhz }: Pick<Hardware, "accelerator" | "tscKhz">, kit: string): string[] {
  const kernelOptions = [
    "console=ttyS0 quiet loglevel=1 panic=-1 reboot=t random.trust_cpu=on",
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
  const memory = `${memoryMbOf(quotas) + limits.vmKernelBytes / MB}M`;
  const cpus = Math.min(Math.ceil(quotas.cpus ?? 1), hardware.cores, limits.vmCpusMax);
  return [
    bareQemu(hardware, kitPath),
    ["-initrd", `${kitPath}/initramfs`, "-smp", `${cpus}`, "-m", memory],
    ["-object", `memory-backend-memfd,id=memory,size=${memory},share=on`, "-M", "memory-backend=memory"],
    ...Object.values(shares).flatMap((tag) => [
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
  const share = (tag: string, caching: string) =>
    `${virtiofsd} --socket-path=/run/${tag} --rlimit-nofile=${hardware.openFilesMax} \
      -o source=${machinePath},sandbox=chroot,announce_submounts,log_level=err,${caching} &`;
  const powerless = "setpriv --bounding-set=-all --inh-caps=-all";
  const leadOut = (port: number, socket: string) =>
    `${powerless} ${bridge} TCP-LISTEN:${port},bind=127.0.0.1,nodelay,${listening} UNIX-CONNECT:${machinePath}${socket} 2>/dev/null &`;
  return `
    ${share(shares.cached, "cache=always")}
    ${share(shares.live, "cache=auto,timeout=0")}
    ${leadOut(ports.channel, `${handPath}/${channelSocket}`)}
    ${leadOut(ports.proxy, guestPath + guestSockets.proxy)}
    ${leadOut(ports.forward, guestPath + guestSockets.forward)}
    until [[ -S /run/${shares.cached} && -S /run/${shares.live} ]]; do kill -0 %1 %2 || exit; sleep 0.01; done
    ${powerless} ${qemu(cell, hardware).map(quote).join(" ")} &
    wait -n`;
}

const devices = { null: "1 3", zero: "1 5", full: "1 7", random: "1 8", urandom: "1 9", tty: "5 0" };
const deviceLinks = { ptmx: "pts/ptmx", fd: "/proc/self/fd", stdin: "fd/0", stdout: "fd/1", stderr: "fd/2" };

/** In the machine. The guest gets it read-only, at `socketsPath`. */
const sockets = "/tmp/sockets";
const socketOf = (name: GuestSocket) => join(sockets, basename(guestSockets[name]));

const cgroupsPath = "/sys/fs/cgroup";

/** Waiting on it is a sleep that costs no `exec`. */
const silentPipe = "/tmp/silent";

/** virtiofsd holds a file open for each one that the guest's kernel remembers, and would run out in a large tree. */
const forgetting = (openFilesMax: number) => `while :; do
  read -rt 0.5 <>${silentPipe}
  read -r _ unused _ </proc/sys/fs/dentry-state
  ((unused < ${Math.floor(openFilesMax / 2)})) || echo 2 >/proc/sys/vm/drop_caches
done`;

/** For busybox, whose commands start sooner than the system's. */
function preparation(cell: Pick<Cell, "quotas" | "mounts">): string {
  const inMemory = (path: string, bytes: number) =>
    `mount -t tmpfs -o nosuid,nodev,size=${Math.min(bytes, (memoryMbOf(cell.quotas) * MB) / 2)} tmpfs ${guestPath}${path}`;
  const live = [scriptsPath, ...cell.mounts.map(({ path }) => path)].map((path) => guestPath + path);
  return `for path in /sys /tmp; do mount -t tmpfs tmpfs $path; done
    mkfifo ${silentPipe}
    mkdir -p ${cgroupsPath} ${pipes} ${sockets} /tmp/live
    mount -t cgroup -o pids none ${cgroupsPath}
    mkdir ${cgroupsPath}/guest
    echo ${processesOf(cell)} >${cgroupsPath}/guest/pids.max
    hostname sandbox
    renice -n -10 -p $PPID
    ip address add 10.0.2.15/24 dev eth0
    ip link set eth0 up
    mount -t virtiofs -o nosuid,nodev ${shares.live} /tmp/live
    for path in ${live.join(" ")}; do mount --bind /tmp/live$path/. $path/.; done
    cd ${guestPath}
    mount -t tmpfs -o mode=755,size=64k tmpfs dev
    mkdir dev/pts dev/shm
    ${Object.entries(devices)
      .map(([name, numbers]) => `mknod -m 666 dev/${name} c ${numbers}`)
      .join("; ")}
    ${Object.entries(deviceLinks)
      .map(([name, target]) => `ln -s ${target} dev/${name}`)
      .join("; ")}
    mount -t devpts -o ptmxmode=666 devpts dev/pts
    ${inMemory("/dev/shm", limits.sandboxShmBytes)}
    ${inMemory("/tmp", limits.sandboxTmpBytes)}
    show() { mount --bind $1 $2; mount -o remount,bind,ro $2; }
    show ${pipes} ${guestPath}${pipesPath}
    show ${sockets} ${guestPath}${socketsPath}
    mount -o remount,ro ${guestPath}/dev`;
}

export function dialectOf(cell: Pick<Cell, "quotas" | "mounts">, { openFilesMax }: Hardware): Dialect {
  const busybox = (script: string) => `${kitPath}/busybox sh -ec ${quote(script)}`;
  const leadIn = (name: GuestSocket) =>
    `${bridge} UNIX-LISTEN:${socketOf(name)},${listening} TCP:${gateway}:${ports[name]},nodelay 2>/dev/null &`;
  return {
    prepare: `${busybox(preparation(cell))}
      ${leadIn("proxy")}
      ${leadIn("forward")}
      ${forgetting(openFilesMax)} &
      until [[ -S ${socketOf("proxy")} && -S ${socketOf("forward")} ]]; do sleep 0.05; done`,
    attach: `("$@") <>/dev/tcp/${gateway}/${ports.channel} >&0`,
    namespaces: "--net",
    settle: busybox(`renice 0 -p $PPID
      ip link set lo up
      mount -t proc -o nosuid,nodev proc ${guestPath}/proc
      cd ${guestPath}/proc
      for path in sys sysrq-trigger; do mount --bind $path $path; mount -o remount,bind,ro $path; done
      echo $PPID >${cgroupsPath}/guest/cgroup.procs`),
  };
}
