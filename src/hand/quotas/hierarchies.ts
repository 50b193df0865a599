import { join, relative } from "node:path";
import { wordsOf } from "./kernel-files.ts";

/** What the two versions of cgroups call things. Nothing here touches the host. */

export const controllers = ["memory", "pids", "cpu"] as const;
export type Controller = (typeof controllers)[number];

/** A cgroup, in one hierarchy. */
export interface Place {
  readonly version: 1 | 2;
  readonly folder: string;
  readonly controllers: readonly string[];
}

/** A process's own cgroups, from its `mountinfo` and `cgroup` files. Version 2 names its controllers elsewhere. */
export function ownPlaces(mountinfo: string, membership: string): Place[] {
  const mounts = mountinfo.split("\n").map((line) => {
    const [before = [], after = []] = line.split(" - ").map(wordsOf);
    return { root: unescape(before[3]), point: unescape(before[4]), type: after[0], options: after[2]?.split(",") };
  });
  return [...membership.matchAll(/^\d+:([^:]*):(\/.*)$/gm)].flatMap(([, list = "", path = ""]): Place[] => {
    const names = list ? list.split(",") : [];
    // A container may be shown only a part of the hierarchy.
    const mount = mounts.findLast(
      ({ root, type, options }) =>
        type === (list ? "cgroup" : "cgroup2") &&
        names.every((name) => options?.includes(name)) &&
        !relative(root, path).startsWith(".."),
    );
    if (!mount || path.startsWith("/..")) return [];
    return [{ version: list ? 1 : 2, folder: join(mount.point, relative(mount.root, path)), controllers: names }];
  });
}

const unescape = (path = "") =>
  path.replaceAll(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));

/** Limits on a guest's processes as the host sees them. */
export interface Bounds {
  readonly memoryBytes?: number | undefined;
  readonly tasks?: number | undefined;
  readonly cpus?: number | undefined;
}

export interface Setting {
  readonly file: string;
  readonly value: string | number;
  /** The error that does no harm. */
  readonly unless?: "ENOENT" | "EINVAL";
}

const cpuPeriodMicroseconds = 100_000;
// The kernel has no more process ids than this, and refuses a larger limit.
const tasksMax = 4 * 1024 * 1024;

/** What to write in a cgroup, in order. */
export function settingsOf({ version, controllers: present }: Place, { memoryBytes, tasks, cpus }: Bounds): Setting[] {
  const settings: Setting[] = [];
  if (memoryBytes && present.includes("memory")) {
    // Swap would stretch the limit. Its files are missing where the kernel does not count it.
    if (version === 2)
      settings.push(
        { file: "memory.max", value: memoryBytes },
        { file: "memory.swap.max", value: 0, unless: "ENOENT" },
      );
    else
      settings.push(
        { file: "memory.limit_in_bytes", value: memoryBytes },
        { file: "memory.memsw.limit_in_bytes", value: memoryBytes, unless: "ENOENT" },
        { file: "memory.swappiness", value: 0 },
      );
  }
  if (tasks && present.includes("pids")) settings.push({ file: "pids.max", value: Math.min(tasks, tasksMax) });
  if (cpus && present.includes("cpu")) {
    const quota = Math.round(cpus * cpuPeriodMicroseconds);
    if (version === 2) settings.push({ file: "cpu.max", value: `${quota} ${cpuPeriodMicroseconds}` });
    // Version 1 refuses a rate above that of a parent, which then is the tighter limit.
    else
      settings.push(
        { file: "cpu.cfs_period_us", value: cpuPeriodMicroseconds },
        { file: "cpu.cfs_quota_us", value: quota, unless: "EINVAL" },
      );
  }
  return settings;
}
