import { limits } from "../../protocol/limits.ts";
import type { Metrics } from "./metrics.ts";

export function readProcess(found: Metrics): void {
  const [{ rss, heapUsed }, { user, system }] = [process.memoryUsage(), process.cpuUsage()];
  found.add("drover_event_loop_busy_seconds_total", performance.eventLoopUtilization().active / 1000);
  found.add("drover_heap_used_bytes", heapUsed);
  found.add("process_resident_memory_bytes", rss);
  found.add("process_cpu_seconds_total", (user + system) / 1e6);
  found.add("process_start_time_seconds", performance.timeOrigin / 1000);
}

/** It wakes the process, which one that nobody scrapes is spared. */
export function watchEventLoop(counted: Metrics): Disposable {
  let last = performance.now();
  return setInterval(() => {
    const now = performance.now();
    counted.add("drover_event_loop_delay_seconds", Math.max(0, now - last - limits.loopProbeEveryMs) / 1000);
    last = now;
  }, limits.loopProbeEveryMs).unref();
}
