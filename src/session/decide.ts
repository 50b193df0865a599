import type { Fact, InboxItem } from "../protocol/entries.ts";
import { answeredId, isAnswer, isUserRequest } from "../protocol/inputs.ts";
import { type Action, type Due, isEffect, record, type Situation, take } from "./actions.ts";
import { checkpointsDue } from "./checkpoints.ts";
import { decideThread } from "./decide-thread.ts";
import type { SessionState } from "./state.ts";
import { announcement } from "./threads/status.ts";
import { findThread, hasSeveral, threadOf } from "./threads/tree.ts";
import { stall, upkeep } from "./threads/upkeep.ts";
import { awaitedId } from "./turn.ts";
import { runsDropped } from "./workflows/run.ts";

/** What is due now, and on which thread. An empty answer means that the session is waiting. */
export function decide(state: SessionState, situation: Situation): Due[] {
  if (state.status === "terminated") return [];
  const due = drive(state, situation);
  const waits = due.some((action) => needsFilesStored(state, action));
  const storing = on(state.primary, checkpointsDue(state, { atOnce: waits || state.status !== "running" }));
  return waits && storing.length > 0 ? storing : [...due, ...storing];
}

function on(thread: string, actions: readonly Action[]): Due[] {
  return actions.map((action) => ({ ...action, thread }));
}

/** A session that says it is idle, or ends, has stored its files. Only an interrupt does not wait for that. */
function needsFilesStored(state: SessionState, action: Action): boolean {
  if (action.type === "take") return action.item.change.type === "session.archived";
  if (action.type !== "record") return false;
  const { fact } = action;
  const stops = fact.type === "session.stopped" || (fact.type === "thread.stopped" && !hasSeveral(state));
  return stops && fact.stop.reason !== "interrupted";
}

/**
 * The inbox, then each thread, then the session as a whole. Only one thread writes at a time, so that each decides
 * knowing what the others have just done: the budget that they have used, or the task that they have claimed.
 */
function drive(state: SessionState, situation: Situation): Due[] {
  const immediate = immediateItems(state, situation.inbox);
  if (immediate.length > 0)
    return withdrawals(state, immediate) ?? runEnds(state, immediate) ?? immediate.map((item) => taking(state, item));

  const effects: Due[] = [];
  for (const id of Object.keys(state.threads)) {
    const thread = threadOf(state, id);
    const chore = upkeep(thread);
    // After an interrupt, the next message waits until the whole tree is at rest.
    const inbox = id === state.primary && !state.isInterrupting ? situation.inbox : [];
    const actions = chore ? [record(chore)] : decideThread(thread, { ...situation, inbox });
    if (hasSeveral(state) && state.status !== "running" && actions.some(isStart))
      return on(state.primary, [record({ type: "session.started" })]);
    if (!actions.every(isEffect)) return on(id, actions);
    effects.push(...on(id, actions));
  }
  const last: Fact | undefined = effects.length > 0 ? undefined : (stall(state) ?? announcement(state));
  return last ? on(state.primary, [record(last)]) : effects;
}

function isStart(action: Action): boolean {
  return action.type === "record" && action.fact.type === "thread.started";
}

/** Only messages wait for their moment, and an interrupt of the primary thread for the items before it. */
function immediateItems(state: SessionState, inbox: readonly InboxItem[]): InboxItem[] {
  const end = inbox.findIndex(
    ({ change }) => change.type === "user.interrupt" && (change.session_thread_id ?? state.primary) === state.primary,
  );
  return inbox.slice(0, end < 0 ? undefined : end).filter(({ change }, index) => {
    // A session that is terminated in mid-turn is interrupted first.
    if (change.type === "session.archived")
      return state.status === "idle" && !state.isInterrupting && threadOf(state).turn.ending?.reason !== "interrupted";
    // A system message keeps its place behind the message that it follows.
    return change.type === "system.message" ? index === 0 : !isUserRequest(change);
  });
}

/** What has been lent to any thread is taken back before the session ends. */
function withdrawals({ threads }: SessionState, items: readonly InboxItem[]): Due[] | undefined {
  if (!items.some(({ change }) => change.type === "session.archived")) return undefined;
  const holders = Object.values(threads).filter(({ turn }) => turn.grants.length > 0);
  return holders.length > 0 ? holders.map(({ thread }) => ({ type: "withdraw", thread })) : undefined;
}

/** No run outlasts the session's end or a rewind, and each says so. */
function runEnds(state: SessionState, items: readonly InboxItem[]): Due[] | undefined {
  const drops = items.some(({ change }) => change.type === "session.archived" || change.type === "session.rewound");
  const ends = drops ? runsDropped(state) : [];
  return ends.length > 0 ? ends.map(({ thread, fact }) => ({ ...record(fact), thread })) : undefined;
}

/** An answer goes to the thread that asked, and an interrupt to the one that it names. */
function taking(state: SessionState, item: InboxItem): Due {
  const { change } = item;
  const addressee = isAnswer(change)
    ? Object.values(state.threads).find(({ turn }) => turn.calls.some((open) => awaitedId(open) === answeredId(change)))
    : change.type === "user.interrupt"
      ? findThread(state, change.session_thread_id ?? "")
      : undefined;
  return { ...take(item), thread: addressee?.thread ?? state.primary };
}
