import type { Fact } from "../../protocol/entries.ts";
import type { Stop } from "../../protocol/stop.ts";
import { type AideRole, aideNames, type InlineAgent, type Report, type ThreadSpec } from "../../protocol/threads.ts";
import type { Exposure } from "../../protocol/trust.ts";
import type { Thread, ThreadState } from "../state.ts";
import { creation } from "../threads/create.ts";
import { reportFrom } from "../threads/mail.ts";
import { childrenOf, findThread, hasTurn, isAide, isBusy } from "../threads/tree.ts";

/** An aide is a brief thread that Drover starts for another, which waits for it: an advisor, a grader or a planner. */

/** What a mode does in place of the turn's next move: it writes entries, or stops the thread. */
export type Intervention = Fact[] | Stop;

export const waiting: Stop = { reason: "waiting" };

type Aide = Pick<InlineAgent, "system" | "model" | "tools"> & Pick<ThreadSpec, "answer" | "awaited" | "sees_parent">;

/** The entries that start one. The caller has asked `creationProblem`. */
export function summons(parent: ThreadState, role: AideRole, aide: Aide, task: string): Fact[] {
  const { system, model, tools, awaited = {}, ...more } = aide;
  const name = aideNames[role];
  return creation(
    parent,
    { name, role, agent: { type: "inline", name, system, model, tools }, awaited, ...more },
    task,
  );
}

/** What an aide has come to, once it has, with all that it had read. */
export function findings({ tree }: ThreadState, id: string): (Report & { exposure: Exposure }) | undefined {
  const aide = findThread(tree, id);
  const report = aide && reportFrom(aide);
  return report && { ...report, exposure: aide.exposure };
}

/** Its work is part of its parent's turn, so the parent stops only when the aide is held up itself. */
export function hasAideAtWork(state: ThreadState, now: number): boolean {
  const isAtWork = (aide: Thread) =>
    aide.status === "running" || (aide.status === "rescheduling" && aide.resumeAt <= now) || isAboutToAct(aide);
  return childrenOf(state).some((child) => isAide(child) && !child.isDismissed && isAtWork(child));
}

/** Whether work that the thread has handed out is still under way. After a deadlock that it knows of, none is. */
export function hasWorkOut({ tree, thread }: ThreadState): boolean {
  const others = Object.values(tree.threads).filter((other) => !other.isDismissed && !isAide(other));
  const isBusyBelow = (id: string): boolean =>
    others.some((each) => each.parent === id && (isBusy(each) || isBusyBelow(each.thread)));
  return !tree.knowsOfStall && isBusyBelow(thread);
}

function isAboutToAct(thread: Thread): boolean {
  return !hasTurn(thread) && isBusy(thread);
}
