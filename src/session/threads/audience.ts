import type { Entry } from "../../protocol/entries.ts";

/** Which threads an entry concerns. The fold and every view that keeps something for each thread agree on this. */

type Placed = Pick<Entry, "fact" | "thread">;

/** Those that it acts on. `open` are the threads that the asker knows of. */
export function audienceOf({ fact, thread }: Placed, open: readonly string[]): string[] {
  const all = () => (open.includes(thread) ? [...open] : [thread, ...open]);
  switch (fact.type) {
    case "session.updated":
    case "session.imported":
    case "session.suspended":
    case "session.stepped":
    case "session.resumed":
      return all();
    case "user.interrupt":
      return fact.session_thread_id ? [thread] : all();
    case "thread.dismissed":
    case "workflow.created":
      return [fact.thread_id];
    default:
      return [thread];
  }
}

/** Those that it ends. Only the primary thread outlasts the session's end, a rewind or a fork. */
export function endedBy({ fact, thread }: Placed, open: readonly string[]): string[] {
  switch (fact.type) {
    case "thread.archived":
      return open.filter((id) => id === thread);
    case "session.archived":
    case "session.rewound":
    case "session.forked":
      return open.filter((id) => id !== thread);
    default:
      return [];
  }
}
