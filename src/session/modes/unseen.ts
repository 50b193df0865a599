import type { Fact } from "../../protocol/entries.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { ThreadState } from "../state.ts";

/** What the API has no event for: the advisor's call, and all of a grader but the spans of its evaluation. */

/** One that is denied, or asks, shows like any other call. */
export function isConsultation({ runner, name, permission }: ToolCall): boolean {
  return runner === "threads" && name === "advisor" && permission === "allow";
}

/** Events are made from each entry alone, so an entry must say itself that the session's stream leaves it out. */
export function veiled(state: ThreadState, fact: Fact): Fact {
  const veil = isUnseen(state, fact) && { unseen: true as const };
  return veil ? { ...fact, ...veil } : fact;
}

function isUnseen({ spec, turn, tree }: ThreadState, fact: Fact): boolean {
  if (spec?.role === "grader") return fact.type.startsWith("thread.");
  switch (fact.type) {
    case "tool.finished":
      return turn.calls.some(({ call }) => call.id === fact.call_id && isConsultation(call));
    case "thread.created":
      return fact.spec.role === "grader";
    case "thread.mailed": {
      const role = tree.threads[fact.to.thread_id]?.spec?.role;
      // The task of a guarded agent's planner only repeats the tools and the requests.
      return role === "grader" || role === "advisor" || (role === "planner" && !!turn.guarding);
    }
    default:
      return false;
  }
}
