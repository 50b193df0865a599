import { totalmem } from "node:os";
import { limits } from "../protocol/limits.ts";

/** What was configured, or else most of what the process's cgroup allows, so that it drains before the kernel kills it. */
export function memoryBytesMaxOf(megabytes: number | undefined): number | null {
  if (megabytes) return megabytes * 2 ** 20;
  const allowed = process.constrainedMemory();
  return allowed > 0 && allowed < totalmem() ? Math.floor(allowed * limits.memoryShareMax) : null;
}

/** Resolves with how much this process holds, once that is more. It keeps no process alive. */
export function memoryPassed(bytesMax: number | null): Promise<number> {
  return new Promise((resolve) => {
    if (bytesMax === null) return;
    const timer = setInterval(() => {
      const bytes = process.memoryUsage.rss();
      if (bytes <= bytesMax) return;
      clearInterval(timer);
      resolve(bytes);
    }, limits.memoryLookEveryMs).unref();
  });
}
