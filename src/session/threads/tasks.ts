import type { Fact, FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { taskToolInputs as inputs, type ListedTask, type Task, taskKeyPrefix } from "../../protocol/team.ts";
import { clip } from "../../protocol/text.ts";
import { withMarks } from "../../protocol/trust.ts";
import type { KeptTask, SessionState, ThreadState } from "../state.ts";
import { isCalledAway, refused, succeeded, type ThreadCall } from "./results.ts";
import { nameOf } from "./tree.ts";

/** A team's task list. One thread decides at a time, on all that the others have written, so no claim can race another. */

export function withTask({ tasks }: SessionState, { key, version, value, marks = [] }: FactOf<"blackboard.set">) {
  if (!key.startsWith(taskKeyPrefix)) return tasks;
  const kept: KeptTask = { task: value as Task, version, marks };
  const index = tasks.findIndex(({ task }) => task.id === kept.task.id);
  return index < 0 ? [...tasks, kept] : tasks.with(index, kept);
}

/** Oldest first. A task whose owner has been archived is open again. */
export function tasksOf({ tasks, threads }: SessionState): ListedTask[] {
  const completed = new Set(tasks.flatMap(({ task }) => (task.status === "completed" ? task.id : [])));
  return tasks.map(({ task, marks }) => {
    const isOrphan = task.status === "claimed" && !threads[task.owner?.thread_id ?? ""];
    const blocked_by = task.depends_on.filter((id) => !completed.has(id));
    return { type: "task", ...task, ...(isOrphan && { status: "open", owner: null }), blocked_by, marks };
  });
}

export const taskCalls: Record<keyof typeof inputs, ThreadCall> = {
  create_task(state, call) {
    const { id, description, depends_on = [] } = inputs.create_task.parse(call.input);
    const ids = state.tree.tasks.map(({ task }) => task.id);
    // A task can depend only on earlier ones, so there is no cycle.
    const missing = depends_on.find((other) => !ids.includes(other));
    if (missing) return [unknown(call, missing)];
    if (ids.includes(id)) return [refused(call, { reason: `there is a task ${id} already` })];
    if (ids.length >= limits.tasksMax)
      return [refused(call, { rule: "tasks", reason: `a team can have ${limits.tasksMax} tasks` })];
    const task: Task = { id, description, depends_on, status: "open", owner: null, result: null };
    return [written(state, task), succeeded(call, `The task ${id} is on the list.`)];
  },

  list_tasks({ tree }, call) {
    const tasks = tasksOf(tree);
    return [succeeded(call, tasks.map(lineOf).join("\n") || "The list is empty.", marksOf(tasks))];
  },

  claim_task(state, call, situation) {
    const { id } = inputs.claim_task.parse(call.input);
    const tasks = tasksOf(state.tree);
    const wanted = tasks.filter((task) => task.id === (id ?? task.id));
    if (id && wanted.length === 0) return [unknown(call, id)];
    const open = wanted.filter((task) => task.status === "open" && !isSpent(state, task));
    const ready = open.find(({ blocked_by }) => blocked_by.length === 0);
    if (ready) return claim(state, call, ready, tasks);
    const isWorthWaiting = open.some((task) => !doomed(tasks).has(task.id));
    if (isWorthWaiting)
      return isCalledAway(state, situation) ? [succeeded(call, "A message has come. Nothing is claimed.")] : [];
    if (!id) return [succeeded(call, "No task is left to claim.")];
    return [refused(call, { reason: `the task ${id} is not open, or depends on one that has failed` })];
  },

  update_task(state, call) {
    const { id, status, result = null } = inputs.update_task.parse(call.input);
    const task = tasksOf(state.tree).find((each) => each.id === id);
    if (!task) return [unknown(call, id)];
    const isOwn = task.status === "claimed" && task.owner?.thread_id === state.thread;
    if (!isOwn && state.spec) return [refused(call, { reason: `you have not claimed the task ${id}` })];
    if (!isOwn && isSpent(state, task))
      return [refused(call, { rule: "tasks", reason: `a task can change ${limits.taskVersionsMax} times` })];
    const owner = status === "open" ? null : (task.owner ?? ownerOf(state));
    return [written(state, { ...task, status, owner, result }), succeeded(call, `The task ${id} is ${status}.`)];
  },
};

function claim(state: ThreadState, call: ToolCall, task: ListedTask, tasks: readonly ListedTask[]): Fact[] {
  const earlier = tasks.filter(({ id, result }) => result && task.depends_on.includes(id));
  const results = earlier.map(({ id, result }) => `The result of ${id}:\n${result}`);
  const text = [`You have the task ${task.id}:\n${task.description}`, ...results].join("\n\n");
  return [
    written(state, { ...task, status: "claimed", owner: ownerOf(state) }),
    succeeded(call, text, marksOf([task, ...earlier])),
  ];
}

/** Those that have failed, or depend on one that has. */
function doomed(tasks: readonly Task[]): Set<string> {
  const ids = new Set<string>();
  for (const { id, status, depends_on } of tasks)
    if (status === "failed" || (status !== "completed" && depends_on.some((other) => ids.has(other)))) ids.add(id);
  return ids;
}

function keptOf({ tree }: ThreadState, { id }: Task): KeptTask | undefined {
  return tree.tasks.find(({ task }) => task.id === id);
}

function isSpent(state: ThreadState, task: Task): boolean {
  return (keptOf(state, task)?.version ?? 0) >= limits.taskVersionsMax;
}

function ownerOf(state: ThreadState): Task["owner"] {
  return { thread_id: state.thread, name: nameOf(state) };
}

function written(state: ThreadState, task: Task): Fact {
  const { id, description, depends_on, status, owner, result } = task;
  const before = keptOf(state, task);
  return {
    type: "blackboard.set",
    key: taskKeyPrefix + id,
    version: (before?.version ?? 0) + 1,
    value: { id, description, depends_on, status, owner, result },
    marks: withMarks(before?.marks ?? [], state.exposure.marks),
  };
}

function marksOf(tasks: readonly ListedTask[]) {
  return tasks.map(({ marks }) => marks).reduce(withMarks, []);
}

function lineOf({ id, status, owner, blocked_by, description, result }: ListedTask): string {
  const standing = [status, owner && `by ${owner.name}`, blocked_by.length > 0 && `after ${blocked_by.join(", ")}`];
  return `- ${id} (${standing.filter(Boolean).join(" ")}): ${clip(result ?? description, 200).replace(/\s+/g, " ")}`;
}

function unknown(call: ToolCall, id: string): Fact {
  return refused(call, { reason: `there is no task ${id}` });
}
