import type { HandRequestOf } from "../protocol/hand.ts";
import { primaryName } from "../protocol/threads.ts";

/** Who makes a call in a sandbox: one of the sessions that use it, and perhaps one of that session's threads. */
export type Caller = Pick<HandRequestOf<"execute">, "shell" | "thread">;

/** The name of its own shell. A primary thread has its session's, and the first session's has no name. */
export function shellOf({ shell, thread }: Caller): string {
  return [shell, thread !== primaryName && thread].filter(Boolean).join("-");
}

/** What its processes and their requests are known by. */
export function labelOf(caller: Caller): string {
  return shellOf(caller) || primaryName;
}
