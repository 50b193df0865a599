import type { Entry, FactOf } from "../../protocol/entries.ts";
import type { EventBody, SessionEvent } from "../../protocol/events.ts";

/** Which thread's stream shows an event. The session's stream is the primary thread's. */

export interface Viewpoint {
  readonly primary: string;
  /** Of the session's agent. */
  readonly agentName: string;
  /** Whose stream it is. */
  readonly thread: string;
}

export function mailEvents({ kind, from, to, text }: FactOf<"thread.mailed">): EventBody[] {
  if (kind === "notice") return [];
  const content = [{ type: "text" as const, text }];
  return [
    { type: "agent.thread_message_sent", to_session_thread_id: to.thread_id, to_agent_name: to.agent_name, content },
    {
      type: "agent.thread_message_received",
      from_session_thread_id: from.thread_id,
      from_agent_name: from.agent_name,
      content,
    },
  ];
}

export function seenFrom({ primary, thread }: Viewpoint, entry: Entry, events: SessionEvent[]): SessionEvent[] {
  const { fact } = entry;
  if (thread === primary && "unseen" in fact) return [];
  if (fact.type === "thread.mailed") {
    const ends = [fact.from, fact.to];
    return events.filter((_, index) => ends[index]?.thread_id === thread);
  }
  if (entry.thread === thread) return events;
  return thread === primary ? events.flatMap((event) => crossPosted(entry, event)) : [];
}

/** What a client that watches only the session must see of another thread: its status, and all that it wants of the client. */
function crossPosted({ fact, thread }: Entry, event: SessionEvent): SessionEvent | [] {
  const attributed = { ...event, session_thread_id: thread };
  switch (event.type) {
    case "agent.tool_use":
    case "agent.mcp_tool_use":
    case "agent.custom_tool_use": {
      const isForWorker =
        "parts" in fact &&
        fact.parts.some((part) => "runner" in part && part.id === event.id && part.runner === "worker");
      const isWanted = event.evaluated_permission === "ask" || event.type === "agent.custom_tool_use" || isForWorker;
      return isWanted ? attributed : [];
    }
    case "agent.tool_result":
      return fact.type === "tool.finished" && fact.runner === "worker" ? event : [];
    case "session.error":
      return fact.type === "session.warned" || fact.type === "session.suspended" ? event : [];
    default:
      if (event.type.startsWith("user.")) return attributed;
      return event.type.startsWith("session.thread_") || event.type.startsWith("workflow_run.") ? event : [];
  }
}
