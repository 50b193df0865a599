import { limits } from "../../../protocol/limits.ts";
import { forkedCommand, supervisorOf } from "../supervision.ts";
import { channelPath } from "./confinement.ts";

const pipe = `${channelPath}/$slot`;

/** Holds the slot's `exit` pipe until it has the status. */
const waiter = `{ ${forkedCommand(channelPath)} <"$input" >${pipe}.out 2>${pipe}.err 3>&-; echo $? >&3; }`;

/** Process 1 of a sandbox. It reads from the hand, and ends when the hand does. */
export const supervisor = (processes: number = limits.sandboxProcessesMax) =>
  supervisorOf({
    setUp: `ulimit -u ${processes}; echo ready; exec >/dev/null 2>&1`,
    run: `{ ${waiter} </dev/null & } 3>${pipe}.exit`,
  });
