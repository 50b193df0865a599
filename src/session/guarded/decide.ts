import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { clean } from "../../protocol/provenance.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { TurnError } from "../../protocol/stop.ts";
import { type Action, record } from "../actions.ts";
import { findings, summons, waiting } from "../modes/aides.ts";
import type { ThreadState } from "../state.ts";
import { giveUp, stop } from "../stops.ts";
import { creationProblem } from "../threads/create.ts";
import { refused, succeeded, type ThreadCall } from "../threads/results.ts";
import { threadOf } from "../threads/tree.ts";
import { asRefusal, planProblem } from "../workflows/plans.ts";
import { requestOf } from "../workflows/request.ts";
import { runStart } from "../workflows/run.ts";
import { markedWith } from "../workflows/trust.ts";
import { callableTools, plannerSystem, plannerTask } from "./briefing.ts";
import { earlierResult, isUntrusted } from "./exchanges.ts";
import type { Guarding } from "./state.ts";

/** A guarded agent's turn: a planner that has read nothing untrusted writes a plan, and the agent's own thread runs it. */

const answer = {
  type: "object",
  properties: { source: { type: "string", description: "The plan." } },
  required: ["source"],
};

const start = record({ type: "thread.started" });

/** What is due while the turn has no run. */
export function drivePlanning(state: ThreadState, now: number): Action[] {
  const { guarding, listing } = state.turn;
  const { status, lastStop } = state;
  const found = guarding?.planner ? findings(state, guarding.planner) : undefined;
  if (guarding?.planner && !found && status !== "rescheduling")
    return status === "idle" && lastStop?.reason === "waiting" ? [] : [stop(state, waiting)];
  if (status !== "running") return [start];
  if (!guarding)
    return [requestOf(state) ? record({ type: "workflow.requested" }) : stop(state, { reason: "end_turn" })];

  const unplanned = (why: string, kind: TurnError["kind"] = "workflow") => [
    giveUp(state, { kind, message: `No plan was written. ${why}` }),
  ];
  if (isUntrusted(guarding.request))
    return unplanned("A guarded agent takes no task from a thread that has read untrusted content.");
  if (!guarding.planner || !found) {
    if (listing) return [{ type: "list_tools" }];
    const problem = creationProblem(state, { role: "planner" });
    return problem ? unplanned(`It takes a thread, and ${problem.reason}.`) : summonPlanner(state);
  }
  const ended = state.tree.threads[guarding.planner]?.lastStop;
  if (found.failed) return unplanned(found.text, ended?.reason === "failed" ? ended.error.kind : undefined);
  const { source } = found.value as { source: string };
  return [record(run(state, guarding, source, now))];
}

function summonPlanner(state: ThreadState): Action[] {
  const aide = { system: plannerSystem(state), tools: "none", answer } as const;
  // The task draws on nothing that this thread has read. Even the names of its marks may be an outsider's words.
  const unread = { ...state, exposure: { marks: [], private: [] } };
  return summons(unread, "planner", aide, plannerTask(state)).map(record);
}

function run(state: ThreadState, { request: { input, exposure } }: Guarding, source: string, now: number): Fact {
  const provenance = { source: clean, input: markedWith(exposure.marks) };
  const begun = runStart(state, now, { name: state.settings.agent.name, description: null, source, input, provenance });
  return { type: "workflow.created", thread_id: state.thread, exposure, ...begun };
}

/** Asked once a run has ended and its calls are closed. A person who has said no is not asked again in other words. */
export function replanning(state: ThreadState): Action[] | undefined {
  const { guarding, run, ending } = state.turn;
  const isMendable = run?.ending?.type === "error" && run.ending.error.type === "program_error";
  const hasTries = (state.exchanges.at(-1)?.attempts.length ?? 0) < limits.guardedPlansMax;
  if (!guarding || guarding.wasDeclined || !isMendable || !hasTries || ending?.reason !== "failed") return undefined;
  return creationProblem(state, { role: "planner" }) ? undefined : summonPlanner(state);
}

/** A plan that could not run is refused as the planner gives it, so that it can give another. */
export function planRefusal({ tree, thread, parent }: ThreadState, call: ToolCall): Fact | undefined {
  if (!parent || tree.threads[parent]?.turn.guarding?.planner !== thread) return undefined;
  const tools = callableTools(threadOf(tree, parent)).map(({ name }) => name);
  const problem = planProblem(String(call.input.source), { tools, roster: undefined });
  return problem && refused(call, asRefusal(problem));
}

export const recollect: ThreadCall = (state, call) => {
  const result = earlierResult(state, call);
  if (!result) return [refused(call, { reason: "no result of that request is kept" })];
  return [succeeded(call, JSON.stringify(result.value), result.provenance.marks)];
};
