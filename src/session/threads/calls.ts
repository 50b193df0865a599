import assert from "node:assert";
import type { Fact } from "../../protocol/entries.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { threadToolInputs as inputs, type ThreadSpec, takesMail } from "../../protocol/threads.ts";
import { planRefusal, recollect } from "../guarded/decide.ts";
import { consult } from "../modes/advisor.ts";
import { reportStep } from "../modes/planning.ts";
import type { Thread, ThreadState } from "../state.ts";
import { authorCalls } from "../workflows/background.ts";
import { effectCalls } from "../workflows/effects.ts";
import { creation, creationProblem, mailProblem } from "./create.ts";
import { mailed } from "./mail.ts";
import { isCalledAway, refused, succeeded, type ThreadCall } from "./results.ts";
import { taskCalls } from "./tasks.ts";
import { childrenOf, isBusy, marksOfNames, nameOf } from "./tree.ts";

/** The calls that `decide` carries out itself. Their entries share a commit with their result, so a crash cannot part them. */

const calls: Record<string, ThreadCall> = {
  ...taskCalls,
  ...authorCalls,
  ...effectCalls,

  create_agent(state, call) {
    const { agent: wanted, system, name, message } = inputs.create_agent.parse(call.input);
    const { agents = [], allowsInline = false } = rosterOf(state.settings.agent.multiagent, "subagents") ?? {};
    const saved = agents.find((each) => each.name === wanted);
    const agent: ThreadSpec["agent"] | undefined = saved
      ? { type: "saved", id: saved.id, version: saved.version, name: saved.name }
      : system && allowsInline
        ? { type: "inline", name: name ?? "agent", system, tools: "all" }
        : undefined;
    if (!agent) {
      const ways = [...agents.map((each) => each.name), ...(allowsInline ? ["one that you define with system"] : [])];
      return [refused(call, { reason: `you can start ${ways.join(", ")}` })];
    }
    const spec: ThreadSpec = { name: name ?? agent.name, ...(name && { is_named: true }), role: "worker", agent };
    const problem = creationProblem(state, spec) ?? mailProblem(state.tree);
    if (problem) return [refused(call, problem)];
    const facts = creation(state, spec, message);
    const [created] = facts;
    assert(created?.type === "thread.created");
    return [...facts, succeeded(call, `The thread ${created.spec.name} has started.`)];
  },

  send_to_agent(state, call) {
    const { to, message } = inputs.send_to_agent.parse(call.input);
    const recipient = contactsOf(state).find((each) => nameOf(each) === to);
    return recipient ? send(state, call, recipient, message) : [unknown(state, call, to, contactsOf(state))];
  },

  send_to_parent(state, call) {
    const parent = state.tree.threads[state.parent ?? ""];
    if (!parent) return [refused(call, { reason: "the thread that started you has ended" })];
    return send(state, call, parent, inputs.send_to_parent.parse(call.input).message);
  },

  list_agents(state, call) {
    const contacts = contactsOf(state);
    return [succeeded(call, listed(contacts) || "There are no other threads.", marksOfNames(state, contacts))];
  },

  wait_for_agents(state, call, situation) {
    const { agents: names } = inputs.wait_for_agents.parse(call.input);
    const contacts = contactsOf(state);
    const awaited = names?.length ? contacts.filter((each) => names.includes(nameOf(each))) : startedBy(state);
    const missing = names?.find((name) => !awaited.some((each) => nameOf(each) === name));
    if (missing) return [unknown(state, call, missing, contacts)];
    const isCalled = isCalledAway(state, situation);
    // A thread that has started none waits for its mail.
    const isOver = awaited.length > 0 || !state.spec ? !awaited.some(isBusy) : state.mailbox.some(({ wakes }) => wakes);
    if (!isCalled && !isOver) return [];
    const opening = isCalled ? "A message has come." : "There is nothing more to wait for.";
    return [succeeded(call, [opening, listed(awaited)].filter(Boolean).join("\n"))];
  },

  stop_agent(state, call) {
    const { agent } = inputs.stop_agent.parse(call.input);
    const child = startedBy(state).find((each) => nameOf(each) === agent);
    if (!child) return [unknown(state, call, agent, startedBy(state))];
    return [{ type: "thread.dismissed", thread_id: child.thread }, succeeded(call, `The thread ${agent} is stopped.`)];
  },

  advisor: consult,
  report_step: reportStep,
  earlier_result: recollect,
  answer: (state, call) => [planRefusal(state, call) ?? succeeded(call, "Received.")],
};

export const carryOut: ThreadCall = (state, call, situation) => {
  const next = calls[call.name];
  assert(next, `${call.name} is no tool of the threads'`);
  return next(state, call, situation);
};

/** The threads that its model has started, and not stopped. */
function startedBy(state: ThreadState): Thread[] {
  return childrenOf(state).filter(({ spec, isDismissed }) => !spec?.awaited && !isDismissed);
}

/** Those that it can write to: in a team everyone, and otherwise its own workers. */
function contactsOf(state: ThreadState): Thread[] {
  const isOther = ({ thread, isDismissed }: Thread) => thread !== state.thread && !isDismissed;
  const known = state.settings.agent.drover.team ? Object.values(state.tree.threads).filter(isOther) : startedBy(state);
  return known.filter(({ spec }) => !spec || takesMail(spec));
}

function send(state: ThreadState, call: ToolCall, to: Thread, text: string): Fact[] {
  const problem = mailProblem(state.tree);
  return problem ? [refused(call, problem)] : [mailed(state, to, "message", { text }), succeeded(call, "Sent.")];
}

function unknown(state: ThreadState, call: ToolCall, name: string, known: readonly Thread[]): Fact {
  const names = known.map(nameOf).join(", ") || "none";
  const reason = `there is no thread named ${JSON.stringify(name)} for that. There are: ${names}`;
  return refused(call, { reason }, marksOfNames(state, known));
}

function listed(threads: readonly Thread[]): string {
  return threads.map((thread) => `- ${nameOf(thread)}: ${doing(thread)}`).join("\n");
}

function doing(thread: Thread): string {
  if (!isBusy(thread)) return thread.report?.failed ? "idle, and its last turn did not finish" : "idle";
  if (thread.status !== "idle" || !thread.turn.owed) return "working";
  return thread.lastStop?.reason === "waiting" ? "waiting for other threads" : "waiting for the user";
}
