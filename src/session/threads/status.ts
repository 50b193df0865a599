import type { Fact } from "../../protocol/entries.ts";
import type { Stop } from "../../protocol/stop.ts";
import { usageOf } from "../budget.ts";
import type { SessionState, Thread, ThreadState } from "../state.ts";
import { awaitedId, awaitsClient } from "../turn.ts";
import { hasSeveral, threadOf } from "./tree.ts";

/**
 * While a session has had only one thread, that thread's status is its own. With several, it runs while any of them
 * does, and says so in entries of its own.
 */

/** A change of status as the log holds it. An `agent_name` says that it is about the thread alone. */
export function attributed({ tree, settings }: ThreadState, fact: Fact): Fact {
  const isStatus =
    fact.type === "thread.started" || fact.type === "thread.rescheduled" || fact.type === "thread.stopped";
  return isStatus && hasSeveral(tree) ? { ...fact, agent_name: settings.agent.name } : fact;
}

/** Asked when no thread has anything to write: what the session has yet to say of itself. */
export function announcement(tree: SessionState): Fact | undefined {
  const threads = Object.values(tree.threads);
  if (!hasSeveral(tree) || threads.some(({ status }) => status === "running")) return undefined;
  const call_ids = threads.flatMap(({ turn }) => turn.calls.filter(awaitsClient).map(awaitedId));
  // A client that acts only when it is asked must not be kept waiting by a thread that sleeps. A retry is brief.
  const isHeld = heldStop(threads) !== undefined;
  if (call_ids.length === 0 && threads.some(({ status, turn }) => status === "rescheduling" && !(isHeld && turn.run)))
    return tree.status === "rescheduling" ? undefined : { type: "session.rescheduled" };
  if (tree.status === "idle" && tree.isAnnounced) return undefined;
  const stop: Stop = call_ids.length > 0 ? { reason: "requires_action", call_ids } : stopOf(tree, threads);
  return { type: "session.stopped", stop, usage: usageOf(tree.spent), budget: tree.settings.budget };
}

function stopOf(tree: SessionState, threads: readonly Thread[]): Stop {
  if (tree.isInterrupting) return { reason: "interrupted" };
  return heldStop(threads) ?? threadOf(tree).lastStop ?? { reason: "end_turn" };
}

function heldStop(threads: readonly Thread[]): Stop | undefined {
  const stops = threads.flatMap(({ status, turn, lastStop }) => (status === "idle" && turn.owed && lastStop) || []);
  const held = (reason: Stop["reason"]) => stops.find((stop) => stop.reason === reason);
  return held("budget_reached") ?? held("paused");
}
