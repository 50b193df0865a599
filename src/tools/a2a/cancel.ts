import { once } from "node:events";
import { errorResult } from "../../protocol/content.ts";
import { type DelegationState, isAfoot } from "../../protocol/delegation.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { excerpt } from "../outward.ts";
import type { CallEnd } from "../source.ts";
import type { Job } from "./job.ts";
import { reasonOf } from "./link.ts";
import { stateOf } from "./status.ts";

/** Ends a call, and asks the remote agent to stop. The result says `why`, and whether it has. */
export async function cancel(job: Job, why: string): Promise<CallEnd> {
  const end = (text: string, state?: DelegationState) => job.end(errorResult(`${why} ${text}`), state);
  const signal = timeoutSignal(limits.peerCancelMs);
  // A message that is on its way is answered with the task's id.
  await Promise.race([job.sending, once(signal, "abort")]);
  const { delegation } = job;
  if (!delegation || !isAfoot(delegation.state)) return end("Nothing was sent.");
  try {
    const link = await job.connect(delegation.peer, signal);
    const id = delegation.task_id ?? (await link.find(delegation))?.id;
    if (!id) return end("The remote agent has named no task, and may still do the work.", "unknown");
    const task = await link.cancel(id).catch((error: unknown) => {
      if (reasonOf(error) !== "TASK_NOT_CANCELABLE") throw error;
      return link.get(id);
    });
    job.learn(task);
    const state = stateOf(task);
    if (state === "canceled") return end("The remote task is canceled. It may have run in part.", state);
    if (state === "working") return end("The remote agent was asked to stop, and has not yet done so.", "unknown");
    return end(`The remote task could not be canceled, and is ${state}.`, state);
  } catch (error) {
    return end(
      `The remote task may still be running, as it could not be canceled: ${excerpt(causeOf(error))}.`,
      "unknown",
    );
  }
}
