import type { Session, SessionThread } from "drover/client";
import { useList } from "../../api/queries.ts";

export const hasThreads = (session: Session) => session.drover.thread_count > 1;

/** One page holds all that a session can have. A session with only its primary is not asked. */
export function useThreads(session: Session) {
  const options = { live: !session.archived_at, enabled: hasThreads(session) };
  return useList("/v1/sessions/:session/threads", { params: { session: session.id } }, options);
}

/** Without a thread, the primary's conversation. */
export const threadPath = (session: string, thread?: string) =>
  `/sessions/${session}${thread ? `?thread=${thread}` : ""}`;

export const pathOf = ({ session_id, id, parent_thread_id }: SessionThread) =>
  threadPath(session_id, parent_thread_id ? id : undefined);

export interface Branch {
  readonly thread: SessionThread;
  readonly depth: number;
}

/** Each thread, and then those below it. */
export function branchesOf(threads: readonly SessionThread[]): Branch[] {
  const children = Map.groupBy(threads, ({ parent_thread_id }) => parent_thread_id);
  const below = (parent: string | null, depth: number): Branch[] =>
    (children.get(parent) ?? []).flatMap((thread) => [{ thread, depth }, ...below(thread.id, depth + 1)]);
  return below(null, 0);
}
