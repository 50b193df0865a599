import assert from "node:assert";
import { aideNames, primaryName } from "../../protocol/threads.ts";
import { type Exposure, type Mark, withMarks } from "../../protocol/trust.ts";
import type { SessionState, Thread, ThreadState } from "../state.ts";
import { settingsOf } from "./agents.ts";

/** Between a session's state and that of one of its threads. */

export function findThread({ threads, archived }: SessionState, id: string): Thread | undefined {
  return [threads, archived].find((group) => Object.hasOwn(group, id))?.[id];
}

/** The session as one thread sees it. Without an id, as the primary does. */
export function threadOf(tree: SessionState, id = tree.primary): ThreadState {
  const thread = findThread(tree, id);
  assert(thread, "an entry belongs to a thread of its session");
  const { seq, at, pause, suspension, checkFailures, spent, sandboxes } = tree;
  const settings = thread.spec ? settingsOf(tree.settings)(thread.spec) : tree.settings;
  return { ...thread, seq, at, pause, suspension, checkFailures, spent, sandboxes, settings, tree };
}

/** Those that are not archived, oldest first, so the primary leads. */
export function threadsOf(tree: SessionState): ThreadState[] {
  return Object.keys(tree.threads).map((id) => threadOf(tree, id));
}

/** The session after a change to what one thread sees. Only the primary's settings are the session's, and can change. */
export function withChanges({ tree, thread }: ThreadState, changes: Partial<ThreadState>): SessionState {
  const before = tree.threads[thread];
  assert(before, "an archived thread does not change");
  // Only the changes are taken apart. They are few, and to do that to a whole state is slow.
  const { seq: _seq, at: _at, tree: _tree, settings = tree.settings, ...rest } = changes;
  const {
    pause = tree.pause,
    suspension = tree.suspension,
    checkFailures = tree.checkFailures,
    spent = tree.spent,
    sandboxes = tree.sandboxes,
    ...own
  } = rest;
  return {
    ...tree,
    pause,
    suspension,
    checkFailures,
    spent,
    sandboxes,
    settings: before.spec ? tree.settings : settings,
    threads: { ...tree.threads, [thread]: { ...before, ...own } },
  };
}

export function childrenOf({ tree, thread }: ThreadState): Thread[] {
  return Object.values(tree.threads).filter(({ parent }) => parent === thread);
}

/** The thread whose context begins this one's prompts. */
export function seenParent({ spec, parent, tree }: ThreadState): ThreadState | undefined {
  return spec?.sees_parent && parent ? threadOf(tree, parent) : undefined;
}

export function depthOf(tree: SessionState, { parent }: Thread): number {
  const above = parent === null ? undefined : findThread(tree, parent);
  return above ? depthOf(tree, above) + 1 : 0;
}

export function nameOf({ spec }: Thread): string {
  return spec?.name ?? primaryName;
}

/** A name that a model has chosen is its words, so it has that thread's marks for any other that is shown it. */
export function marksOfNames({ tree, thread: reader }: ThreadState, named: readonly Thread[]): readonly Mark[] {
  return named
    .filter(({ parent, spec }) => parent !== reader && spec?.is_named)
    .map(({ parent }) => findThread(tree, parent ?? "")?.exposure.marks ?? [])
    .reduce(withMarks, []);
}

export function isAide({ spec }: Thread): boolean {
  return !!spec && spec.role in aideNames;
}

/** Whether it is the primary thread, or one of that thread's aides. */
export function isLeads({ primary, threads }: SessionState, id: string): boolean {
  const thread = threads[id];
  return id === primary || (thread?.parent === primary && isAide(thread));
}

/** Whether it has a turn under way, even one that waits. */
export function hasTurn({ status, turn }: Thread): boolean {
  return status === "running" || status === "rescheduling" || turn.owed;
}

/** Whether a report of it is still to come. */
export function isBusy(thread: Thread): boolean {
  return hasTurn(thread) || thread.mailbox.some(({ wakes }) => wakes) || thread.report?.isSent === false;
}

/** Whether the session has ever had a second thread. From then on its status is told apart from theirs. */
export function hasSeveral({ created }: SessionState): boolean {
  return created > 0;
}

export function joined(a: Exposure, b: Exposure): Exposure {
  const [marks, tools] = [withMarks(a.marks, b.marks), withMarks(a.private, b.private)];
  return marks === a.marks && tools === a.private ? a : { marks, private: tools };
}
