import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { startOf } from "../../protocol/text.ts";
import type { ThreadSpec } from "../../protocol/threads.ts";
import type { Exposure } from "../../protocol/trust.ts";
import { nothingSpent } from "../budget.ts";
import type { SessionState, Thread, ThreadState } from "../state.ts";
import { noTurn } from "../turn.ts";
import { agentKey } from "./common.ts";
import { mailed } from "./mail.ts";
import { depthOf, nameOf } from "./tree.ts";

/** How a thread comes to be, and the limits on the tree. */

export function newThread(thread: string, at: number, made: Pick<Thread, "parent" | "spec">): Thread {
  return {
    thread,
    ...made,
    status: "idle",
    resumeAt: 0,
    turn: noTurn,
    lastStop: null,
    mailbox: [],
    report: null,
    isDismissed: false,
    outcomes: [],
    workPlan: null,
    exchanges: [],
    exposure: { marks: [], private: [] },
    lists: {},
    cards: {},
    delegations: [],
    loaded: [],
    summary: null,
    history: [],
    appended: [],
    systemNotes: [],
    droppedThrough: { media: 0, reasoning: 0 },
    pagedThrough: 0,
    room: 0,
    endpoints: {},
    lastModel: null,
    used: nothingSpent,
    createdAt: at,
    updatedAt: at,
  };
}

/** What is kept of an archived thread: enough to list it. */
export function emptied(thread: Thread, at: number): Thread {
  const { used, exposure, createdAt } = thread;
  const kept = newThread(thread.thread, at, { parent: thread.parent, spec: thread.spec });
  return { ...kept, used, exposure, createdAt, status: "terminated" };
}

/** The id of the session's next thread. A decision draws no random number, so it is counted on from the primary's. */
export function nextThreadId({ primary, created }: SessionState): string {
  return primary.slice(0, -6) + `${created + 1}`.padStart(6, "0");
}

/**
 * The entries that make a thread and give it its task. `exposure` is what the task draws on, if that is less than all
 * that the parent has read. The caller has asked `creationProblem`.
 */
export function creation(parent: ThreadState, wanted: ThreadSpec, task: string, exposure?: Exposure): Fact[] {
  const { tree } = parent;
  const { id, version } = parent.settings.agent;
  const isMember = agentKey({ id, version }) !== agentKey(tree.settings.agent);
  const agent = wanted.agent.type === "inline" && isMember ? { ...wanted.agent, base: { id, version } } : wanted.agent;
  const spec = { ...wanted, agent, name: freeName(tree, wanted.name) };
  const child = newThread(nextThreadId(tree), parent.at, { parent: parent.thread, spec });
  const sender = exposure ? { ...parent, exposure } : parent;
  return [{ type: "thread.created", thread_id: child.thread, spec }, mailed(sender, child, "message", { text: task })];
}

export function freeName({ threads }: SessionState, wanted: string): string {
  const taken = new Set(Object.values(threads).map(nameOf));
  const stem = startOf(wanted, limits.threadNameCharsMax - 5);
  let name = startOf(wanted, limits.threadNameCharsMax);
  for (let count = 2; taken.has(name); count++) name = `${stem}-${count}`;
  return name;
}

export interface TreeProblem {
  readonly rule: "thread_depth" | "thread_count" | "workers" | "mail";
  readonly reason: string;
}

/** Only `workers` can pass, as a thread is archived. Drover's own threads are brief, and count only towards the total. */
export function creationProblem(parent: ThreadState, { role }: Pick<ThreadSpec, "role">): TreeProblem | undefined {
  const { tree } = parent;
  if (tree.created + 1 >= limits.threadsMax)
    return { rule: "thread_count", reason: `a session can have ${limits.threadsMax} threads in its whole life` };
  if (role !== "worker") return undefined;
  if (depthOf(tree, parent) >= limits.threadDepthMax)
    return { rule: "thread_depth", reason: `threads can be ${limits.threadDepthMax} deep, so do this work yourself` };
  if (Object.values(tree.threads).filter(({ spec }) => spec?.role === "worker").length >= limits.workersMax)
    return { rule: "workers", reason: `${limits.workersMax} threads are open. Write to one of them, or stop one` };
  return undefined;
}

/** Mail opens new turns, each with new steps, so agents that answer each other for ever need a bound of their own. */
export function mailProblem({ mails }: SessionState): TreeProblem | undefined {
  const reason = `the agents have sent ${limits.mailsMax} messages since the user's last`;
  return mails >= limits.mailsMax ? { rule: "mail", reason } : undefined;
}
