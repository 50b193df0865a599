import assert from "node:assert";
import type { FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { Stop } from "../../protocol/stop.ts";
import { withMarks } from "../../protocol/trust.ts";
import type { WorkPlan, WorkStep } from "../../protocol/work-plan.ts";
import type { KeptWorkPlan, Thread, ThreadState } from "../state.ts";
import { joined } from "../threads/tree.ts";
import { prodded } from "./prod.ts";

/** The part of `evolve` that keeps a thread's work plan. It is open no longer than its turn. */

export function openWorkPlan({ workPlan }: Thread): KeptWorkPlan | undefined {
  return workPlan?.status === "planning" || workPlan?.status === "running" ? workPlan : undefined;
}

export function currentStep({ steps }: WorkPlan): WorkStep | undefined {
  return steps.find(({ status }) => status === "in_progress");
}

/** A request gets a work plan of its own, unless it joins one that is under way. */
export function newWorkPlan(state: ThreadState): Thread["workPlan"] {
  const { planner } = state.settings.agent.drover;
  if (!planner || openWorkPlan(state)) return state.workPlan;
  return {
    type: "work_plan",
    status: "planning",
    revision: 0,
    max_revisions: planner.max_revisions ?? limits.workPlanRevisions,
    steps: [],
    reason: null,
    planner_thread_id: null,
    marks: [],
    isReminded: false,
  };
}

/** The work plan once its turn has ended. */
export function closedWorkPlan(state: Thread, stop?: Stop): Thread["workPlan"] {
  const open = openWorkPlan(state);
  if (!open) return state.workPlan;
  const reason = stop?.reason === "failed" ? stop.error.message : null;
  const steps = open.steps.map(
    (step): WorkStep => (step === currentStep(open) ? { ...step, status: "pending" } : step),
  );
  return { ...open, status: reason ? "failed" : "interrupted", reason, steps, planner_thread_id: null };
}

type WorkPlanFact = FactOf<`work_plan.${"requested" | "written" | "reported" | "reminded" | "abandoned"}`>;

export function evolveWorkPlan(before: ThreadState, fact: WorkPlanFact): Partial<ThreadState> {
  const open = openWorkPlan(before);
  assert(open, "only an open work plan changes");
  const exposure = "exposure" in fact ? joined(before.exposure, fact.exposure) : before.exposure;
  const state = { ...before, exposure };
  const workPlan = { ...changed(open, fact), marks: withMarks(open.marks, exposure.marks) };
  const word = wordOn(workPlan, fact);
  return { workPlan, exposure, ...(word && prodded(state, word)) };
}

function changed(before: KeptWorkPlan, fact: WorkPlanFact): KeptWorkPlan {
  const { steps, revision } = before;
  switch (fact.type) {
    case "work_plan.requested":
      return { ...before, planner_thread_id: fact.thread_id, revision: revision + Number(steps.length > 0) };
    case "work_plan.written": {
      const tried = steps.filter(({ status }) => status !== "pending");
      const added = fact.steps.map(
        (step, index): WorkStep => ({
          number: tried.length + index + 1,
          ...step,
          revision,
          status: "pending",
          result: null,
        }),
      );
      return advanced({ ...before, planner_thread_id: null, steps: [...tried, ...added] });
    }
    case "work_plan.reported": {
      const { status, result } = fact;
      const next = {
        ...before,
        steps: steps.map((step) => (step.number === fact.step ? { ...step, status, result } : step)),
      };
      return status === "completed" ? advanced(next) : { ...next, status: "planning" };
    }
    case "work_plan.reminded":
      return { ...before, isReminded: true };
    case "work_plan.abandoned":
      return { ...before, status: "failed", reason: fact.reason, planner_thread_id: null };
  }
}

function advanced(before: KeptWorkPlan): KeptWorkPlan {
  const next = before.steps.find(({ status }) => status === "pending");
  const steps = before.steps.map((step): WorkStep => (step === next ? { ...step, status: "in_progress" } : step));
  return { ...before, steps, status: next ? "running" : "completed", isReminded: false };
}

/** What the agent is told, where no call's result tells it. */
function wordOn(workPlan: WorkPlan, fact: WorkPlanFact): string | undefined {
  const current = currentStep(workPlan);
  if (fact.type === "work_plan.abandoned")
    return workPlan.steps.length === 0
      ? `${fact.reason} Go on without a work plan.`
      : `The work plan has failed. ${fact.reason}\nDo no more of it. Tell the user what is done and what is not.`;
  if (!current) return undefined;
  if (fact.type === "work_plan.reminded")
    return `You have not reported on this step. Finish it and call report_step, or report that it has failed.\n${stepText(current)}`;
  if (fact.type !== "work_plan.written") return undefined;
  return [
    `A planner has written ${workPlan.revision > 0 ? "new steps, in place of those that were left" : "your work plan"}. Do the steps in order, and call report_step after each.`,
    ...workPlan.steps.slice(current.number - 1).map(stepText),
  ].join("\n");
}

export function stepText({ number, title, detail }: WorkStep): string {
  return `Step ${number}: ${title}\n${detail}`.trim();
}
