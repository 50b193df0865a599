import { limits } from "../../../protocol/limits.ts";
import { forkedCommand, supervisorOf } from "../supervision.ts";
import { channelPath } from "./confinement.ts";

const pipe = `${channelPath}/$slot`;

/**
 * Lasts from one command to the next, which saves a fork. Each command leads a process group of its own, so that to kill
 * one spares what earlier ones have left running. An order is the path of its input, or an empty line.
 */
const waiter = `{ set -m; while read -r input <&4; do
  ${forkedCommand(channelPath)} <"\${input:-/dev/null}" >${pipe}.out 2>${pipe}.err 3>&- 4<&-; echo $? >&3;
done; }`;

/** Process 1 of a sandbox. It reads from the hand, and ends when the hand does. */
export const supervisor = (processes: number = limits.sandboxProcessesMax) =>
  supervisorOf({
    setUp: `ulimit -u ${processes}; echo ready; exec >/dev/null 2>&1`,
    run: `{ ${waiter} </dev/null & } 3>${pipe}.exit 4<${pipe}.go`,
  });
