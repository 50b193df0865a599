import { z } from "zod";
import { jsonObject } from "./fields.ts";
import { limits } from "./limits.ts";
import type { Provenance } from "./provenance.ts";
import type { Exposure } from "./trust.ts";

/** A workflow is a plan that a thread runs in place of a model. */

/**
 * Raise this with any change after which the same plan and results could make other calls: to the language, to its
 * limits, or to how a result becomes a value. A run of another version is ended, and never replayed.
 */
export const planLanguage = 1;

/** Where in its plan a call was made, and what it owes to what the plan has read. */
export interface CallSite {
  /** Counts from 0, in the order in which the run made its calls. */
  readonly index: number;
  readonly line: number;
  readonly phase: string | null;
  /** What decided that the call is made. */
  readonly control: Provenance;
  /** For each key of the input. Every one includes `control`. */
  readonly arguments: Readonly<Record<string, Provenance>>;
}

/** All that a run begins with. */
export interface RunStart {
  readonly run_id: string;
  readonly name: string;
  readonly description: string | null;
  readonly language: number;
  readonly source: string;
  readonly phases: readonly string[];
  readonly input: unknown;
  /** That of the source is part of the control of every call. */
  readonly provenance: Readonly<Record<"source" | "input", Provenance>>;
  readonly expires_at: number;
}

/** Its message is Drover's own, and holds nothing of the run's. */
export interface RunError {
  readonly type: `${"timeout" | "program" | "unknown" | "thread_limit" | "max_workflow_runs"}_error`;
  readonly message: string;
}

/** What a plan died of, in its own words. `safe_message` holds no text that is derived from a marked value. */
interface PlanFailure {
  readonly line: number;
  readonly column: number;
  readonly message: string;
  readonly safe_message: string;
  readonly provenance: Provenance;
}

export type RunEnding = Readonly<
  | { type: "completed"; value: unknown; provenance: Provenance }
  | { type: "error"; error: RunError; failure?: PlanFailure }
  | { type: "stopped" }
>;

export type WorkflowFact = Readonly<
  /** The thread `thread_id` runs it, and has now read `exposure`. If it `takes_mail`, its first mail was the input. */
  | ({ type: "workflow.created"; thread_id: string; exposure: Exposure; takes_mail?: true } & RunStart)
  | { type: "workflow.refused"; error: RunError }
  /** A guarded agent has taken up its next message or mail, for which a plan is to be written. */
  | { type: "workflow.requested" }
  | { type: "workflow.status_changed"; run_id: string; status: "running" | "idle" }
  /** The plan has been given this many outcomes. What it did with them follows in the same commit. */
  | { type: "workflow.advanced"; run_id: string; outcomes: number }
  /** `phase` counts from 0 in the run's `phases`. */
  | { type: "workflow.phase_started"; run_id: string; phase: number }
  | { type: "workflow.phase_ended"; run_id: string; phase: number; started_id: string }
  | { type: "workflow.ended"; run_id: string; ending: RunEnding }
>;

export function isWorkflowFact(fact: { readonly type: string }): fact is WorkflowFact {
  return fact.type.startsWith("workflow.");
}

export function phaseId(runId: string, phase: number): string {
  return `${runId.replace(/^wrun/, "wphase")}_${phase}`;
}

interface WorkflowPhase {
  id: string;
  name: string;
  description: null;
}

/** The API's error, as a union that tells its types apart. */
type ErrorObject<Type = RunError["type"]> = Type extends string ? { type: Type; message: string } : never;

export type RunResult = { type: "completed" } | { type: "error"; error: ErrorObject } | { type: "stopped" };

export type WorkflowEvent =
  | { type: "workflow_run.error"; workflow_run_id: string | null; error: ErrorObject }
  | ({ workflow_run_id: string } & (
      | { type: "workflow_run.created"; name: string; description: string | null; phases: WorkflowPhase[] }
      | { type: "workflow_run.status_running" }
      | { type: "workflow_run.status_idle" }
      | { type: "workflow_run.status_ended"; result: RunResult }
      | { type: "workflow_run.phase_started"; workflow_run_phase_id: string }
      | { type: "workflow_run.phase_ended"; workflow_run_phase_id: string; phase_started_id: string }
    ));

/** One call of a run. */
export interface WorkflowStep {
  /** That of its `tool_use` event. */
  id: string;
  name: string;
  line: number;
  phase: string | null;
  /** A step is `waiting` for the client. One that its run's end cut short is `stopped`. */
  status: "running" | "waiting" | "sleeping" | "completed" | "failed" | "stopped";
  /** The start of its input as JSON, and of its result. */
  input: string;
  result: string | null;
  /** Why the gateway asked or denied. */
  reason: string | null;
  provenance: Pick<CallSite, "control" | "arguments">;
  /** The thread that `agent` or `extract` made. */
  thread_id: string | null;
  /** When a sleep ends, or a wait for the client is given up. */
  until: string | null;
  created_at: string;
  ended_at: string | null;
}

export interface WorkflowRun {
  type: "workflow_run";
  id: string;
  /** The thread that runs it. */
  thread_id: string;
  name: string;
  description: string | null;
  language: number;
  source: string;
  status: "running" | "idle" | "ended";
  result: RunResult | null;
  /** What the plan returned. */
  output: unknown;
  failure: Pick<PlanFailure, "line" | "column" | "message"> | null;
  phases: { id: string; name: string; status: "pending" | "running" | "ended" }[];
  steps: WorkflowStep[];
  created_at: string;
  ended_at: string | null;
}

const text = z.string().max(limits.mailCharsMax);

/** The calls that a plan's effects become. The name of a declared tool has no dot, so none can be taken for these. */
export const planToolInputs = {
  "plan.agent": z.object({
    agent: z.union([
      z.string().max(256),
      z.strictObject({
        name: z.string().min(1).max(limits.threadNameCharsMax).optional(),
        system: z.string().max(limits.systemCharsMax),
        tools: z.enum(["all", "reading", "none"]).optional(),
      }),
    ]),
    prompt: text.regex(/\S/, "must not be blank"),
    schema: jsonObject.optional(),
  }),
  "plan.extract": z.object({ data: z.unknown(), schema: jsonObject, instruction: text.optional() }),
  "plan.sleep": z.object({ ms: z.number().min(0) }),
};

export const workflowToolInputs = {
  ...planToolInputs,
  start_workflow: z.object({
    name: z.string().min(1).max(limits.threadNameCharsMax).optional().describe("What to call this run."),
    description: z.string().max(limits.workflowDescriptionCharsMax).optional().describe("What it does."),
    source: z.string().describe("The plan."),
    input: jsonObject.optional().describe("What the plan reads as `input`."),
  }),
  earlier_result: z.object({ request: z.int().describe("The request's number.") }),
  stop_workflow: z.object({ run: z.string().max(128).describe("The run's name or id.") }),
};

export const workflowToolDescriptions: Record<keyof typeof workflowToolInputs, string> = {
  "plan.agent": "Run an agent, and give its result.",
  "plan.extract": "Have a model with no tools read data, and answer to a schema.",
  "plan.sleep": "Wait.",
  start_workflow:
    "Run a plan in the background, for work that is wide, long or repetitive. Its result comes to you as a message, even after your turn has ended.",
  earlier_result: "Give what the plan of an earlier request returned.",
  stop_workflow: "Stop a run that you have started, and its agents.",
};
