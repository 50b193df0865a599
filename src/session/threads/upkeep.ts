import type { Fact } from "../../protocol/entries.ts";
import { exposed } from "../exposure.ts";
import type { SessionState, Thread, ThreadState } from "../state.ts";
import { mailed } from "./mail.ts";
import { hasTurn, marksOfNames, nameOf, threadOf } from "./tree.ts";

/** What Drover does for a thread unasked: it sends its reports, ends it when nobody is left to hear them, and sees deadlock. */

export function upkeep(state: ThreadState): Fact | undefined {
  const { spec, report, tree, thread } = state;
  if (!spec) return undefined;
  if (state.isDismissed)
    return hasTurn(state) || state.turn.grants.length > 0
      ? undefined
      : { type: "thread.archived", agent_name: spec.agent.name };
  const parent = tree.threads[state.parent ?? ""];
  if (!parent || parent.isDismissed) return { type: "thread.dismissed", thread_id: thread };
  if (report && !report.isSent) {
    const { isSent: _, ...content } = report;
    return mailed(state, parent, "report", content);
  }
  // A run's thread has no second turn.
  if (spec.role === "workflow" && !spec.awaited && report) return { type: "thread.dismissed", thread_id: thread };
  const { call_id } = spec.awaited ?? {};
  const isWanted = call_id ? parent.turn.calls.some(({ call }) => call.id === call_id) : isAideOf(parent, thread);
  return spec.awaited && !isWanted ? { type: "thread.dismissed", thread_id: thread } : undefined;
}

function isAideOf({ turn, workPlan }: Thread, id: string): boolean {
  const planner = turn.guarding && !turn.run ? turn.guarding.planner : workPlan?.planner_thread_id;
  return turn.outcome?.grading?.grader === id || planner === id;
}

/** Asked when no thread has anything to do. If all that have a turn are waiting for each other, the primary is told, once. */
export function stall(tree: SessionState): Fact | undefined {
  const unfinished = Object.values(tree.threads).filter(hasTurn);
  const waiting = unfinished.filter(({ spec }) => spec?.role === "worker");
  const isStalled = unfinished.every(({ status, lastStop }) => status === "idle" && lastStop?.reason === "waiting");
  if (!isStalled || waiting.length === 0 || tree.knowsOfStall) return undefined;
  const primary = threadOf(tree);
  const text = `No thread can go on, as each is idle or waiting for another. These are waiting: ${waiting.map(nameOf).join(", ")}. Send one of them what it needs, or stop it.`;
  const exposure = exposed(primary.exposure, marksOfNames(primary, waiting));
  return mailed({ ...primary, exposure }, primary, "notice", { text });
}
