// Loaded into the server and the hand. Garbage would hide a slow leak, so on SIGUSR2 it collects first, and then measures.
import { openSync, renameSync, writeFileSync } from "node:fs";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc") as () => void;

process.on("SIGUSR2", () => {
  collect();
  // Buffers are freed by the pass after the one that finds them dead.
  collect();
  // Compiled code goes on growing for an hour, as more of it becomes hot.
  const data = getHeapSpaceStatistics().filter(({ space_name }) => !/code|trusted/.test(space_name));
  const { rss, external } = process.memoryUsage();
  const heap = data.reduce((sum, { space_used_size }) => sum + space_used_size, external);
  writeFileSync("memory.draft", JSON.stringify({ rss, heap }));
  renameSync("memory.draft", "memory.json");
});

/** For `--leak`: what a fault that lost 64 KB and a descriptor a second would do. */
if (process.env.SOAK_LEAK) {
  const lost: unknown[] = [];
  setInterval(() => lost.push(Buffer.alloc(65_536, 1), openSync("/dev/null", "r")), 1000).unref();
}

/** As a hand's module, it adds nothing. */
export default () => ({});
