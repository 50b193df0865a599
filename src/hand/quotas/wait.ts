import { setImmediate, setTimeout } from "node:timers/promises";

// The kernel usually needs microseconds, and the shortest timer takes a millisecond.
const eagerMs = 1;

/** Waits for something that the kernel is about to do. Returns whether it came in time. */
export async function soon(done: () => boolean, withinMs: number): Promise<boolean> {
  const start = performance.now();
  while (!done()) {
    const waited = performance.now() - start;
    if (waited > withinMs) return false;
    await (waited < eagerMs ? setImmediate() : setTimeout(waited / 4));
  }
  return true;
}
