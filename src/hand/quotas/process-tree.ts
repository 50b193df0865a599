import { existsSync, statfsSync } from "node:fs";
import { constants } from "node:os";
import { limits } from "../../protocol/limits.ts";
import { fieldOf, foldersIn, peek, poke, succeeds, wordsOf } from "./kernel-files.ts";
import { soon } from "./wait.ts";

/** A guest as `/proc` shows it, for what no cgroup does. Its orphans go to its own process 1, so they stay in the tree. */

export interface Process {
  readonly pid: number;
  readonly parent: number;
  readonly state: string;
  readonly threads: number;
  /** Its own, and that of the children for which it has waited. */
  readonly cpuSeconds: number;
}

export interface Freezer {
  /** Resolves to whether all had stopped in time. */
  freeze(): Promise<boolean>;
  thaw(): void;
}

// What Linux reports to programs on every architecture that Node runs on.
const ticksPerSecond = 100;

export function parseStat(stat: string): Process | undefined {
  if (!stat) return undefined;
  // A process chooses its own name, brackets and all.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 18);
  return {
    pid: Number.parseInt(stat, 10),
    parent: Number(fields[1]),
    state: fields[0] ?? "",
    threads: Number(fields[17]),
    cpuSeconds: fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / ticksPerSecond,
  };
}

const inspect = (pid: number | string) => parseStat(peek(`/proc/${pid}/stat`));
const threadsOf = ({ pid, threads }: Process) => (threads > 1 ? foldersIn(`/proc/${pid}/task`) : [`${pid}`]);

export const isRunning = (pid: number) => (inspect(pid)?.state ?? "Z") !== "Z";
export const signal = (pid: number, name: NodeJS.Signals) => succeeds(() => process.kill(pid, name));

/** Parents first. The children of each are listed only when the caller asks for more. */
export function* treeOf(root: number): Generator<Process> {
  const childrenOf = existsSync("/proc/thread-self/children") ? listedChildren : scannedChildren();
  const pids = new Set([root]);
  for (const pid of pids) {
    const found = inspect(pid);
    if (!found) continue;
    yield found;
    for (const child of childrenOf(found)) pids.add(child);
  }
}

function listedChildren(parent: Process): number[] {
  return threadsOf(parent).flatMap((id) => wordsOf(peek(`/proc/${parent.pid}/task/${id}/children`)).map(Number));
}

/** For a kernel that was built without those lists. */
function scannedChildren(): (parent: Process) => number[] {
  const all = foldersIn("/proc").flatMap((name) => (/^\d+$/.test(name) && inspect(name)) || []);
  const byParent = Map.groupBy(all, ({ parent }) => parent);
  return ({ pid }) => byParent.get(pid)?.map((child) => child.pid) ?? [];
}

/** Whether the processes hold more than this in memory that no file backs. */
export function holdsMore(tree: readonly Process[], bytes: number): boolean {
  const held = (file: string, keys: readonly string[]) => (pid: number) => {
    const text = peek(`/proc/${pid}/${file}`);
    return text ? keys.reduce((sum, key) => sum + fieldOf(text, key) * 1024, 0) : undefined;
  };
  const resident = held("status", ["RssAnon", "RssShmem", "VmSwap"]);
  const share = held("smaps_rollup", ["Pss_Anon", "Pss_Shmem", "SwapPss"]);
  const total = (of: (pid: number) => number | undefined) => tree.reduce((sum, { pid }) => sum + (of(pid) ?? 0), 0);
  // The first sum is cheap, but counts a page once for each fork that shares it. The second walks every page.
  return total(resident) > bytes && total((pid) => share(pid) ?? resident(pid)) > bytes;
}

/** The memory that files take in a bubblewrap guest, or nothing if `init`, its process 1, is dying. */
export function temporaryBytes(init: number): number | undefined {
  try {
    const used = ["tmp", "dev/shm"].map((path) => statfsSync(`/proc/${init}/root/${path}`));
    return used.reduce((sum, { blocks, bfree, bsize }) => sum + (blocks - bfree) * bsize, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EACCES" ? 0 : undefined;
  }
}

/** Should the host itself run out of memory, the kernel ends a guest's process before the hand or the server. */
export function makeExpendable(root: number): void {
  for (const { pid } of treeOf(root)) succeeds(() => poke(`/proc/${pid}/oom_score_adj`, 500));
}

/** Stopped, traced, dead, or in a wait that it will leave only to take the signal. */
const isStill = (state = "X") => "TtZXD".includes(state);
const allStill = (found: Process) =>
  found.threads > 1
    ? threadsOf(found).every((id) => isStill(inspect(`${found.pid}/task/${id}`)?.state))
    : isStill(found.state);

/** Freezes with SIGSTOP. Parents stop first and go on last, so that a shell does not see its jobs stop. */
export function signalFreezer(root: number): Freezer {
  const stopped = new Set<number>();
  /** Only a pass that finds nothing to do proves that no process was forked or woken behind it. */
  const pass = () => {
    let still = true;
    for (const found of treeOf(root)) {
      // One that the guest itself has stopped, or is tracing, stays so after the thaw.
      const held = stopped.has(found.pid) || found.state.toUpperCase() === "T";
      if (held && allStill(found)) continue;
      still = false;
      // So does one that has yet to act on the guest's signal.
      if (isAboutToStop(found.pid)) continue;
      signal(found.pid, "SIGSTOP");
      stopped.add(found.pid);
    }
    return still;
  };
  return {
    freeze: () => soon(pass, limits.freezeMs),
    thaw() {
      for (const pid of [...stopped].reverse()) signal(pid, "SIGCONT");
      stopped.clear();
    },
  };
}

function isAboutToStop(pid: number): boolean {
  const pending = /^ShdPnd:\s+(\w+)/m.exec(peek(`/proc/${pid}/status`))?.[1] ?? "0";
  return ((BigInt(`0x${pending}`) >> BigInt(constants.signals.SIGSTOP - 1)) & 1n) === 1n;
}
