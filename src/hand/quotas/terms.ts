import type { Enforcement, Isolation, QuotaName, Quotas } from "../../protocol/sandbox.ts";
import type { Bounds, Controller } from "./hierarchies.ts";

/** What quotas mean under each driver and on each host, and how the model is told of them. */

export const megabyte = 1024 * 1024;
// Room for gVisor's own kernel, which shares the guest's cgroup.
const gvisorOverheadBytes = 128 * megabyte;

/** What the host lets the hand use. */
export type Means = Readonly<Record<Controller | "disks", boolean>>;

export function enforcementOf(means: Means, isolation: Isolation): Enforcement {
  const by = (kernel: boolean) => (kernel ? "kernel" : "watched");
  return {
    memory_mb: by(means.memory || isolation === "microvm"),
    cpus: by(means.cpu),
    cpu_seconds: "watched",
    // With no cgroup it is RLIMIT_NPROC, inside the guest.
    processes: "kernel",
    disk_mb: by(means.disks),
  };
}

/** A guest with a kernel of its own counts its own processes, and a virtual machine has no more memory than its size. */
export function boundsOf({ memory_mb, processes, cpus }: Quotas, isolation: Isolation): Bounds {
  const overhead = isolation === "gvisor" ? gvisorOverheadBytes : 0;
  return {
    memoryBytes: memory_mb && isolation !== "microvm" ? memory_mb * megabyte + overhead : undefined,
    tasks: isolation === "bubblewrap" ? processes : undefined,
    cpus,
  };
}

/** The rate slows a guest, and never stops it. */
export type Breach = Exclude<QuotaName, "cpus">;

export function describeBreach(breach: Breach, amount: number): string {
  switch (breach) {
    case "memory_mb":
      return `The sandbox reached its memory limit of ${amount} MB, so a process was stopped. Files in /tmp count as memory.`;
    case "cpu_seconds":
      return `The sandbox used up its ${amount} s of CPU time for one call, so what was running was stopped.`;
    case "processes":
      return `The sandbox reached its limit of ${amount} processes and threads.`;
    case "disk_mb":
      return `The sandbox has reached its disk limit of ${amount} MB. Delete files to make room before writing more.`;
  }
}

export const guestEnded = "All of its processes were ended and /tmp was emptied. Its other files are as they were.";

/** How much more CPU time than its rate allows a guest has had. An idle guest saves up nothing. */
export function debtAfter(debtSeconds: number, usedSeconds: number, elapsedSeconds: number, cpus: number): number {
  return Math.max(0, debtSeconds + usedSeconds - elapsedSeconds * cpus);
}
