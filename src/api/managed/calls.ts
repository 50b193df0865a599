import { isReply } from "../../protocol/entries.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { findEntry } from "../../store/log.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";

export type LoggedCall = Pick<ToolCall, "name" | "input" | "runner" | "permission" | "is_question">;

/** The calls of a session's log that have these ids, with the others of their replies. */
export async function findCalls(reader: Reader, session: SessionRecord, ids: readonly string[]) {
  const calls = new Map<string, LoggedCall>();
  for (const id of ids) {
    if (calls.has(id)) continue;
    const fact = (await findEntry(reader, session, id))?.fact;
    if (fact?.type === "tool.held") calls.set(id, { name: "", input: {}, runner: "sandbox", permission: "ask" });
    else if (isReply(fact))
      for (const part of fact.parts.filter((each) => each.type === "tool_call")) calls.set(part.id, part);
    // One unknown id refuses the whole request, so there is no use in searching for more.
    else break;
  }
  return calls;
}
