import { flushCompileCache } from "node:module";
import { totalmem } from "node:os";
import { setImmediate, setTimeout } from "node:timers/promises";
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

/** Of a processor. The jobs that run at a start take about half of this. */
const idleShare = 0.15;

/**
 * Loading leaves the heap larger than it need be, and V8 looks at that of a quiet process only after 100 s. This has it
 * collected once, unless work has come meanwhile: that needs the room, and should not be paused.
 */
export async function shrinkIfIdle(): Promise<void> {
  const before = process.cpuUsage();
  await setTimeout(limits.memoryLookEveryMs, undefined, { ref: false });
  const { user, system } = process.cpuUsage(before);
  if (user + system > limits.memoryLookEveryMs * 1000 * idleShare || !process.features.inspector) return;
  flushCompileCache();
  // The one way to ask that needs no flag. The session is within the process, and opens no port.
  const session = new (await import("node:inspector/promises")).Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage");
  // Node is still within the session's reply.
  await setImmediate();
  session.disconnect();
}
