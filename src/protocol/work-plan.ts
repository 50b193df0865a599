import { z } from "zod";
import { limits } from "./limits.ts";
import type { Mark } from "./trust.ts";

/** A work plan is a list of steps in words, which a planner writes and an agent carries out. It is no program, as a plan is. */

export interface WrittenStep {
  readonly title: string;
  readonly detail: string;
}

export interface WorkStep extends WrittenStep {
  /** From 1, and on through every revision. */
  readonly number: number;
  /** Of the work plan, when the step was written. */
  readonly revision: number;
  readonly status: "pending" | "in_progress" | "completed" | "failed";
  /** What came of it. */
  readonly result: string | null;
}

export interface WorkPlan {
  readonly type: "work_plan";
  readonly status: "planning" | "running" | "completed" | "failed" | "interrupted";
  /** How often a failure has led back to the planner. */
  readonly revision: number;
  readonly max_revisions: number;
  /** Those that have been tried stay. A revision replaces the rest. */
  readonly steps: readonly WorkStep[];
  /** Why it has failed. */
  readonly reason: string | null;
  /** Of the planner that is at work. */
  readonly planner_thread_id: string | null;
  /** What its writers had read. */
  readonly marks: readonly Mark[];
}

export const workPlanToolInputs = {
  report_step: z.object({
    step: z.int32().min(1).describe("Its number."),
    status: z.enum(["completed", "failed"]).describe("After failed, the planner writes new steps."),
    result: z.string().max(limits.workStepCharsMax).describe("What came of it, or what is in the way."),
  }),
};

export const workPlanToolDescriptions: Record<keyof typeof workPlanToolInputs, string> = {
  report_step: "Say how the current step of your work plan came out. You are then told the next.",
};
