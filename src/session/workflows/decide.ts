import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { clean } from "../../protocol/provenance.ts";
import type { Stop } from "../../protocol/stop.ts";
import { type Action, record, type Situation } from "../actions.ts";
import { drivePlanning } from "../guarded/decide.ts";
import { callsDue, isStart, nextStartOf } from "../schedule.ts";
import type { Thread, ThreadState } from "../state.ts";
import { asking, holdOn, stop, suspensionDue } from "../stops.ts";
import { childrenOf } from "../threads/tree.ts";
import { awaitsClient } from "../turn.ts";
import { requestOf } from "./request.ts";
import { failure, runEnd, runStart } from "./run.ts";
import type { RunState } from "./state.ts";
import { markedWith } from "./trust.ts";

/**
 * The harness of a thread that runs a plan. Where a model's turn goes round by round, a run does all that it can
 * whatever else it waits for, so the thread's status follows from what is due, and not the other way round.
 */

export function driveRun(state: ThreadState, situation: Situation): Action[] {
  const { run } = state.turn;
  const { workflow } = state.settings.agent.drover;
  if (!run)
    return workflow === undefined ? drivePlanning(state, situation.now) : [begin(state, workflow, situation.now)];
  const overrun = limitPassed(run, situation.now);
  if (overrun) return overrun.map(record);

  const { work, rest } = outlook(state, run, situation);
  const status = work.length > 0 || childrenOf(state).some(isActive) ? "running" : "idle";
  if (work.length > 0 && state.status !== "running") return [record({ type: "thread.started" })];
  if (status !== run.status) return [record({ type: "workflow.status_changed", run_id: run.run_id, status })];
  return work.length > 0 ? work : resting(state, rest);
}

function begin(state: ThreadState, source: string, now: number): Action {
  const request = requestOf(state);
  if (!request) return stop(state, { reason: "end_turn" });
  const { input, ...origin } = request;
  const { name, description } = state.settings.agent;
  const provenance = { source: clean, input: markedWith(origin.exposure.marks) };
  const start = runStart(state, now, { name, description, source, input, provenance });
  return record({ type: "workflow.created", thread_id: state.thread, ...origin, ...start });
}

function limitPassed(run: RunState, now: number): Fact[] | undefined {
  if (now >= run.expires_at) return runEnd(run, failure("timeout_error", "The run reached its time limit."));
  if (run.chars <= limits.workflowResultsCharsMax) return undefined;
  const message = `The run was ended, as the results of its calls passed ${limits.workflowResultsCharsMax} characters.`;
  return runEnd(run, failure("program_error", message));
}

type Rest = Stop | { readonly reason: "sleeping"; readonly until: number };

/** What can be done now, and what the thread is to say of itself if that is nothing. */
function outlook(state: ThreadState, run: RunState, situation: Situation): { work: Action[]; rest: Rest } {
  const { turn } = state;
  const suspension = suspensionDue(state);
  if (suspension) return { work: [suspension], rest: { reason: "waiting" } };

  const [onCalls, onSteps] = [holdOn(state, "call"), holdOn(state, "request")];
  const due = callsDue(state, situation);
  const hasNews = run.taken !== run.outcomes.length;
  const step: Action = turn.listing ? { type: "list_tools" } : { type: "interpret", at: `${run.run_id} ${run.taken}` };
  const work = [...due.filter((action) => !(onCalls && isStart(action))), ...(hasNews && !onSteps ? [step] : [])];

  const hold = (hasNews ? onSteps : undefined) ?? (due.some(isStart) ? onCalls : undefined);
  const until = nextStartOf(turn, situation.now);
  if (turn.calls.some(awaitsClient)) return { work, rest: asking(state) };
  return { work, rest: hold ?? (until < Infinity ? { reason: "sleeping", until } : { reason: "waiting" }) };
}

/** The entry that says why nothing is due, unless the last one did. */
function resting(state: ThreadState, rest: Rest): Action[] {
  const { status, resumeAt, lastStop, turn } = state;
  if (rest.reason === "sleeping") {
    const isSaid = status === "rescheduling" && resumeAt === rest.until;
    return isSaid ? [] : [record({ type: "thread.rescheduled", until: rest.until })];
  }
  const isSaid = status === "idle" && lastStop?.reason === rest.reason && (turn.announced || rest.reason === "waiting");
  return isSaid ? [] : [stop(state, rest)];
}

/** Whether a thread of the run is at work, or about to be. */
function isActive({ status, turn, lastStop }: Thread): boolean {
  if (turn.run) return turn.run.status !== "idle";
  return status !== "idle" || !turn.owed || lastStop?.reason === "waiting";
}
