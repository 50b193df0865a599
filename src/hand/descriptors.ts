import type { ChildProcess } from "node:child_process";
import { limits } from "../protocol/limits.ts";
import { peek } from "./quotas/kernel-files.ts";

/** Living within the limit on open files. Node raises its own to the hard one as it starts. */

/** How many sandboxes may have processes at once. */
export function liveMaxOf(processLimits = peek("/proc/self/limits")): number {
  const descriptors = Number(/^Max open files +(\d+)/m.exec(processLimits)?.[1] ?? Infinity);
  return Math.min(Math.floor(descriptors / limits.sandboxDescriptors), limits.sandboxesLiveMax);
}

/** For a child with a pipe as its stderr. With no descriptor left Node gives it none, and raises an error that would end the hand. */
export function requirePipes(child: ChildProcess): void {
  if (child.stderr) return;
  child.on("error", () => {});
  throw new Error("the hand has too many files open");
}
