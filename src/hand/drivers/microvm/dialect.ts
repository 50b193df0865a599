import { basename, join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import { quote } from "../../../protocol/text.ts";
import { type Cell, type GuestSocket, guestSockets } from "../driver.ts";
import { type Dialect, pipes, processesOf } from "../jailed/init.ts";
import { guestPath, kitPath, pipesPath, socketsPath } from "../jailed/layout.ts";
import { type Hardware, memoryBytesOf } from "./machine.ts";
import { bridge, gateway, listening, ports } from "./network.ts";
import { remounts } from "./shares.ts";

/** The inside of a microVM: how its init readies a bare Linux for the guest. */

const nodes = { null: "1 3", zero: "1 5", full: "1 7", random: "1 8", urandom: "1 9", tty: "5 0" };
const links = { ptmx: "pts/ptmx", fd: "/proc/self/fd", stdin: "fd/0", stdout: "fd/1", stderr: "fd/2" };
const devices = [
  ...Object.entries(nodes).map(([name, numbers]) => `mknod -m 666 dev/${name} c ${numbers}`),
  ...Object.entries(links).map(([name, target]) => `ln -s ${target} dev/${name}`),
];

/** In the machine. The guest gets it read-only, at `socketsPath`. */
const sockets = "/tmp/sockets";
const socketOf = (name: GuestSocket) => join(sockets, basename(guestSockets[name]));

const cgroupsPath = "/sys/fs/cgroup";

/** Waiting on it is a sleep that costs no `exec`. */
const silentPipe = "/tmp/silent";

/** virtiofsd holds a file open for each one that the guest's kernel remembers, and would run out in a large tree. */
const forgetting = (openFilesMax: number) => `while :; do
  read -rt 0.2 <>${silentPipe} || :
  read -r _ unused _ </proc/sys/fs/dentry-state
  ((unused < ${Math.floor(openFilesMax / 2)})) || echo 3 >/proc/sys/vm/drop_caches
done`;

/** For busybox, whose commands start sooner than the system's. */
function preparation(cell: Cell): string {
  const inMemory = (path: string, bytes: number) =>
    `mount -t tmpfs -o nosuid,nodev,size=${Math.min(bytes, memoryBytesOf(cell.quotas) / 2)} tmpfs ${guestPath}${path}`;
  const fromShares = remounts(cell).map(
    ([tag, paths]) => `mkdir /tmp/${tag}; mount -t virtiofs -o nosuid,nodev ${tag} /tmp/${tag}
    for path in ${paths.map((path) => guestPath + path).join(" ")}; do mount --bind /tmp/${tag}$path/. $path/.; done`,
  );
  return `for path in /sys /tmp; do mount -t tmpfs tmpfs $path; done
    mkfifo ${silentPipe}
    mkdir -p ${cgroupsPath} ${pipes} ${sockets}
    mount -t cgroup -o pids none ${cgroupsPath}
    mkdir ${cgroupsPath}/guest
    echo ${processesOf(cell)} >${cgroupsPath}/guest/pids.max
    hostname sandbox
    renice -n -10 -p $PPID
    ip address add 10.0.2.15/24 dev eth0
    ip link set eth0 up
    ${fromShares.join("\n")}
    cd ${guestPath}
    mount -t tmpfs -o mode=755,size=64k tmpfs dev
    mkdir dev/pts dev/shm
    ${devices.join("; ")}
    mount -t devpts -o ptmxmode=666 devpts dev/pts
    ${inMemory("/dev/shm", limits.sandboxShmBytes)}
    ${inMemory("/tmp", limits.sandboxTmpBytes)}
    show() { mount --bind $1 $2; mount -o remount,bind,ro $2; }
    show ${pipes} ${guestPath}${pipesPath}
    show ${sockets} ${guestPath}${socketsPath}
    mount -o remount,ro ${guestPath}/dev`;
}

/** Init and its relays run at a higher priority than commands, so that one that spins does not hold back output. */
export function dialectOf(cell: Cell, { openFilesMax }: Hardware): Dialect {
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
