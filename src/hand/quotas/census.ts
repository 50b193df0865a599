import { limits } from "../../protocol/limits.ts";
import type { Guest } from "../drivers/driver.ts";

// Processes that come and go keep a guest that is at its limit a little under it.
const slack = 4;

/**
 * Whether a guest with a kernel of its own is at its limit on processes, which the host cannot see. It counts them
 * with no further fork. A supervisor that cannot fork even that tries for a while, and then ends the guest.
 */
export async function isOutOfProcesses(guest: Guest, processesMax: number): Promise<boolean> {
  const script = `tasks=(/proc/[0-9]*/task/*); ((\${#tasks[@]} < ${processesMax - slack}))`;
  const asked = performance.now();
  const status = await guest.run({ script, stdout() {}, stderr() {}, signal: new AbortController().signal });
  return status === 1 || (status === null && performance.now() - asked > limits.censusEveryMs);
}
