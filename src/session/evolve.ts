import assert from "node:assert";
import type { Entry } from "../protocol/entries.ts";
import { charged, nothingSpent } from "./budget.ts";
import { evolveThread } from "./evolve-thread.ts";
import type { SessionState, Thread } from "./state.ts";
import { audienceOf, endedBy } from "./threads/audience.ts";
import { emptied, newThread } from "./threads/create.ts";
import { posted } from "./threads/mail.ts";
import { withTask } from "./threads/tasks.ts";
import { hasSeveral, hasTurn, isLeads, joined, threadOf, withChanges } from "./threads/tree.ts";
import { restOf, turnsAfter } from "./trace/turns.ts";

export function initialState({ fact, seq, at, thread }: Entry): SessionState {
  assert(fact.type === "session.created", "a log begins with session.created");
  const exposure = { marks: fact.settings.dream?.marks ?? [], private: [] };
  return {
    seq,
    at,
    settings: fact.settings,
    status: "idle",
    lastStop: null,
    isAnnounced: true,
    isInterrupting: false,
    pause: null,
    suspension: null,
    checkFailures: 0,
    exposure,
    spent: nothingSpent,
    sandboxes: {},
    primary: thread,
    threads: { [thread]: { ...newThread(thread, at, { parent: null, spec: null }), exposure } },
    archived: {},
    created: 0,
    mails: 0,
    knowsOfStall: false,
    tasks: [],
    turns: {},
    restedAt: seq,
    artifacts: [],
  };
}

export function fold([first, ...rest]: readonly Entry[]): SessionState {
  assert(first, "a log is never empty");
  const states = [initialState(first)];
  const pastOf = ({ fact }: Entry) => (fact.type === "session.rewound" ? states[fact.to - 1] : undefined);
  return rest.reduce(
    (state, entry) => (states[entry.seq - 1] = evolve(state, entry, pastOf(entry))),
    initialState(first),
  );
}

/** The state after one more entry. Replay and live running are this same code. A rewind needs the `past` state that it names. */
export function evolve(before: SessionState, entry: Entry, past?: SessionState): SessionState {
  assert(entry.seq === before.seq + 1, "the log has a gap");
  // A session still says that it runs while its files are stored, and no recovery would tell of an outage then.
  const isActive = Object.values(before.threads).some(({ status }) => status === "running");
  const active_ms = before.spent.active_ms + activeTime(isActive, before.at, entry);
  let state: SessionState = {
    ...before,
    seq: entry.seq,
    at: entry.at,
    spent: { ...before.spent, active_ms },
    turns: turnsAfter(before.turns, entry),
    restedAt: restOf(before),
  };
  for (const id of audienceOf(entry, Object.keys(before.threads))) {
    if (!Object.hasOwn(before.threads, id)) continue;
    const thread = threadOf(state, id);
    const changes = evolveThread(thread, entry, past && threadOf(past));
    state = withChanges(thread, { ...changes, ...metered(thread, entry) });
    if (changes.exposure) state = { ...state, exposure: joined(state.exposure, changes.exposure) };
  }
  return evolveTree(state, entry, past);
}

/** The time before a recovery is time that the server was down. */
function activeTime(isRunning: boolean, since: number, { at, fact }: Entry): number {
  const wasDown = fact.type === "thread.rescheduled" && !fact.error;
  return isRunning && !wasDown ? at - since : 0;
}

function metered({ used, status, updatedAt }: Thread, entry: Entry): Pick<Thread, "used" | "updatedAt"> {
  const timed = { ...used, active_ms: used.active_ms + activeTime(status === "running", updatedAt, entry) };
  return { used: "cost" in entry.fact ? charged(timed, entry.fact) : timed, updatedAt: entry.at };
}

/** What an entry does beyond any one thread. */
function evolveTree(state: SessionState, { id, fact, thread }: Entry, past?: SessionState): SessionState {
  switch (fact.type) {
    case "thread.created": {
      const child = newThread(fact.thread_id, state.at, { parent: thread, spec: fact.spec });
      return { ...state, threads: { ...state.threads, [child.thread]: child }, created: state.created + 1 };
    }
    case "thread.mailed":
      return posted(state, id, fact);
    case "thread.archived":
      return withArchived(state, [thread]);
    case "blackboard.set":
      return { ...state, tasks: withTask(state, fact) };
    case "tool.finished": {
      const added = fact.artifacts?.map(({ path, digest }) => ({ path, digest, marks: fact.marks }));
      return added ? { ...state, artifacts: [...state.artifacts, ...added] } : state;
    }
    case "user.message":
    case "user.define_outcome":
      return { ...state, mails: 0 };
    case "user.interrupt": {
      const reachesAll = !fact.session_thread_id && hasSeveral(state) && Object.values(state.threads).some(hasTurn);
      return reachesAll ? { ...state, isInterrupting: true } : state;
    }

    case "thread.started":
    case "thread.rescheduled":
    case "thread.stopped":
      if (fact.agent_name === undefined) return asPrimary(state);
      return { ...state, isAnnounced: false, knowsOfStall: state.knowsOfStall && isLeads(state, thread) };
    case "session.started":
      return { ...state, status: "running" };
    case "session.rescheduled":
      return { ...state, status: "rescheduling" };
    case "session.stopped":
      return { ...state, status: "idle", lastStop: fact.stop, isAnnounced: true, isInterrupting: false };

    case "session.imported":
      return state.status === "terminated" ? asPrimary(state) : state;
    case "session.archived":
    case "session.rewound":
    case "session.forked":
      return {
        ...asPrimary(alone(state, { fact, thread })),
        tasks: (past ?? state).tasks,
        artifacts: (past ?? state).artifacts,
      };
    default:
      return state;
  }
}

function asPrimary(state: SessionState): SessionState {
  const { status, lastStop } = threadOf(state);
  return { ...state, status, lastStop, isAnnounced: true, isInterrupting: false };
}

/** The other threads end, and what they have read is not forgotten. */
function alone(state: SessionState, entry: Pick<Entry, "fact" | "thread">): SessionState {
  const { type } = entry.fact;
  const primary = threadOf(withArchived(state, endedBy(entry, Object.keys(state.threads))));
  return withChanges(primary, { mailbox: [], ...(type !== "session.archived" && { exposure: state.exposure }) });
}

function withArchived(state: SessionState, ids: readonly string[]): SessionState {
  const [threads, archived] = [{ ...state.threads }, { ...state.archived }];
  for (const thread of ids.flatMap((id) => threads[id] ?? [])) {
    archived[thread.thread] = emptied(thread, state.at);
    delete threads[thread.thread];
  }
  return { ...state, threads, archived };
}
