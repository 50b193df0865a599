import type { Entry } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { charged, nothingSpent } from "../budget.ts";
import type { SessionState } from "../state.ts";
import { keepsTurn } from "../turn.ts";
import type { Lineage, TracedTurn, TracedTurns } from "./lineage.ts";

/** Which trace each thread's turn belongs to. It is part of the fold, so whichever node takes a turn up knows the same. */
export function turnsAfter(before: TracedTurns, entry: Entry): TracedTurns {
  const { id, seq, at, thread, fact } = entry;
  const { turn, next } = before[thread] ?? {};
  const open = turn?.isOpen ? turn : undefined;
  const withTurn = (changed: TracedTurn) => ({ ...before, [thread]: { turn: changed, next } });
  const leadingTo = (other: string, lineage: Lineage | undefined) =>
    lineage && !before[other]?.next ? { ...before, [other]: { ...before[other], next: lineage } } : before;

  switch (fact.type) {
    case "thread.started":
      if (open) return before;
      return { ...before, [thread]: { turn: { root: id, ...next, id, seq, at, ...unspent } } };
    case "user.message":
    case "user.define_outcome":
      if (!open) return before;
      if (open.seq === seq - 1) return withTurn({ ...open, root: open.id, parent: undefined, caller: fact.trace });
      if (!fact.trace || open.joined.length >= limits.traceLinksMax) return before;
      return withTurn({ ...open, joined: [...open.joined, fact.trace] });
    case "model.replied":
    case "model.summarised":
    case "model.failed":
      return open ? withTurn({ ...open, spent: charged(open.spent, fact) }) : before;
    case "thread.created":
      return leadingTo(fact.thread_id, turn && below(turn));
    case "thread.mailed": {
      const sender = before[fact.from.thread_id]?.turn;
      // What a report wakes follows from the turn that asked for the work, and is no part of the one that did it.
      const lineage = sender && (fact.kind === "message" ? below(sender) : below(sender, sender.parent));
      return leadingTo(fact.to.thread_id, lineage);
    }
    case "thread.mail_read":
      return { ...before, [thread]: { turn } };
    case "thread.stopped":
      return open && !keepsTurn(fact.stop) ? withTurn({ ...open, isOpen: false }) : before;
    case "thread.archived":
      return Object.fromEntries(Object.entries(before).filter(([each]) => each !== thread));
    case "session.archived":
    case "session.rewound":
    case "session.forked":
      return {};
    default:
      return before;
  }
}

const unspent = { isOpen: true, spent: nothingSpent, joined: [] };

function below({ root, caller, id }: TracedTurn, parent = id): Lineage {
  return { root, caller, parent };
}

/** The last position after which no request, call or wait was open. A `Tracer` can begin there. */
export function restOf({ threads, seq, restedAt }: SessionState): number {
  for (const { status, turn } of Object.values(threads))
    if (turn.request || turn.calls.length > 0 || status === "rescheduling" || (status === "idle" && turn.owed))
      return restedAt;
  return seq;
}
