import { errorResult, textResult } from "../../protocol/content.ts";
import type { Fact } from "../../protocol/entries.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { Mark } from "../../protocol/trust.ts";
import type { Situation } from "../actions.ts";
import type { ThreadState } from "../state.ts";

/** The next entries of a call that has started. There are none while it waits. */
export type ThreadCall = (state: ThreadState, call: ToolCall, situation: Situation) => Fact[];

export function succeeded({ id, runner }: ToolCall, text: string, marks?: readonly Mark[]): Fact {
  return { type: "tool.finished", call_id: id, runner, result: textResult(text), ...(marks?.length && { marks }) };
}

export function refused(
  { id, runner }: ToolCall,
  { rule, reason }: { rule?: string; reason: string },
  marks?: readonly Mark[],
): Fact {
  const result = errorResult(`That cannot be done: ${reason}.`);
  return { type: "tool.finished", call_id: id, runner, rule, result, ...(marks?.length && { marks }) };
}

/** A call that waits gives way to a message, whether the user's or another thread's. */
export function isCalledAway({ mailbox }: ThreadState, { inbox }: Situation): boolean {
  return inbox.length > 0 || mailbox.some(({ wakes, kind }) => wakes && kind !== "report");
}
