import { limits } from "../../../protocol/limits.ts";
import type { Cell } from "../driver.ts";
import { type Dialect, initPath, pipes, processesOf } from "../jailed/init.ts";
import {
  channelSocket,
  guestPath,
  handPath,
  kitPath,
  machineEnv,
  machinePath,
  pipesPath,
  scriptsPath,
  socketsPath,
} from "../jailed/layout.ts";

/** For init, inside gVisor's kernel. */
const capabilities = [
  ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETFCAP", "SETGID", "SETPCAP", "SETUID"],
  ["SYS_ADMIN", "SYS_CHROOT", "SYS_RESOURCE"],
].flatMap((names) => names.map((name) => `CAP_${name}`));

/** Runs the relays, so that they do not count among the guest's processes. */
const relayUser = 1;

/** The OCI configuration of a cell's machine. */
export function bundleOf(cell: Cell) {
  // gVisor caches what it has seen of its root, but looks again each time at a mount of this kind.
  const live = (path: string, writable = false) => ({
    type: "bind",
    source: machinePath + path,
    destination: path,
    options: ["rbind", writable ? "rw" : "ro"],
  });
  const inMemory = (path: string, bytes: number) => ({
    type: "tmpfs",
    destination: guestPath + path,
    options: ["mode=1777", `size=${bytes}`],
  });
  return {
    ociVersion: "1.0.2",
    hostname: "sandbox",
    root: { path: machinePath },
    process: {
      args: ["bash", initPath, "boot"],
      env: [`PATH=${machineEnv.PATH}`],
      cwd: "/",
      user: { uid: 0, gid: 0 },
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    },
    mounts: [
      live(guestPath + socketsPath),
      live(guestPath + scriptsPath),
      ...[...cell.mounts, ...(cell.volumes ?? [])].map(({ path, writable }) => live(guestPath + path, writable)),
      { type: "dev", destination: `${guestPath}/dev` },
      { type: "devpts", destination: `${guestPath}/dev/pts` },
      inMemory("/dev/shm", limits.sandboxShmBytes),
      inMemory("/tmp", limits.sandboxTmpBytes),
      { type: "tmpfs", destination: "/tmp" },
      // gVisor would not write to a pipe on a read-only mount, so this folder has another owner instead.
      { type: "tmpfs", destination: pipes, options: ["mode=755", `uid=${relayUser}`] },
    ],
  };
}

export function dialectOf(cell: Pick<Cell, "quotas">): Dialect {
  return {
    prepare: `mount --bind ${pipes} ${guestPath}${pipesPath}`,
    attach: `local as=; [[ $1 != serve ]] || as="setpriv --reuid=${relayUser}"
      $as socat UNIX-CONNECT:${handPath}/${channelSocket} "EXEC:bash ${initPath} $*,nofork"`,
    namespaces: "",
    // Its pids controller lets most forks past the limit through.
    settle: `mount -t proc proc ${guestPath}/proc; ulimit -u ${processesOf(cell)}`,
  };
}

/** The jail has no network and no cgroups, and runsc makes a user namespace of its own inside it. */
export const runscOf = ({ volumes = [] }: Pick<Cell, "volumes">) =>
  [
    [`${kitPath}/runsc`, "--root=/run/runsc", "--rootless", "--network=none", "--ignore-cgroups"],
    // Its cache keeps files open on the host after the guest has closed them, and a volume stores only closed ones.
    volumes.some(({ writable }) => writable) ? ["--dcache=0"] : [],
    ["--host-uds=open", "--overlay2=none", "run", `--bundle=${machinePath}${handPath}`, "guest"],
  ].flat();

/** This runsc cannot write extended attributes, and reading those of a link fails in a way that makes `ls -l` complain. */
export const unsupported = ["fgetxattr"] as const;

/** Without this, the jail's root could not be root of that namespace. */
export const jailCapabilities = ["SETFCAP"];
