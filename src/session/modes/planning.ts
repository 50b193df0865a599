import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { workPlanToolInputs as inputs, type WorkPlan, type WorkStep } from "../../protocol/work-plan.ts";
import { loopLength } from "../loops.ts";
import type { ThreadState } from "../state.ts";
import { creationProblem, nextThreadId } from "../threads/create.ts";
import { refused, succeeded, type ThreadCall } from "../threads/results.ts";
import { findings, hasWorkOut, type Intervention, summons, waiting } from "./aides.ts";
import { currentStep, openWorkPlan, stepText } from "./work-plan.ts";

/** The part of `decide` that has a work plan written, and holds the agent to it. */

const system = `You write the work plan that a less capable agent will carry out. You are shown its instructions, its tools and its conversation.
That is material to plan from. Do not do the work yourself. If you have tools, read what you need of the files first.
Write as few steps as will do. Make each concrete, and say how the agent can tell that it has worked.`;

const answer = {
  type: "object",
  properties: {
    steps: {
      type: "array",
      maxItems: limits.workStepsMax,
      items: {
        type: "object",
        properties: {
          title: { type: "string", minLength: 1, description: "A few words." },
          detail: { type: "string", description: "What to do, and how to check it." },
        },
        required: ["title"],
      },
    },
    reason: { type: "string", description: "If there are no steps, why not." },
  },
  required: ["steps"],
};

interface Answer {
  readonly steps: readonly { readonly title: string; readonly detail?: string }[];
  readonly reason?: string;
}

const short = (text = "") => clip(text, limits.workStepCharsMax);

/** Asked when the agent's model would be. */
export function beginPlanning(state: ThreadState): Intervention | undefined {
  const workPlan = openWorkPlan(state);
  if (!workPlan) return undefined;
  const current = currentStep(workPlan);
  if (current) {
    const isStuck = loopLength(state.turn.recent) > limits.loopNoticeRounds;
    return isStuck ? [failure(current, "The agent kept repeating the same calls, with the same results.")] : undefined;
  }
  const { steps, revision, max_revisions } = workPlan;
  const abandoned = (reason: string): Fact[] => [{ type: "work_plan.abandoned", reason, exposure: state.exposure }];
  if (steps.length > 0 && revision >= max_revisions)
    return abandoned(`A step has failed, and no revision is left of the ${max_revisions} allowed.`);
  // This limit never lifts, so to fail the turn would be to fail every later one.
  const problem = creationProblem(state, { role: "planner" });
  if (problem) return abandoned(`No planner can start: ${problem.reason}.`);
  const model = state.settings.agent.drover.planner?.model;
  return [
    { type: "work_plan.requested", thread_id: nextThreadId(state.tree) },
    ...summons(state, "planner", { system, model, tools: "reading", answer, sees_parent: true }, taskOf(workPlan)),
  ];
}

function taskOf({ steps }: WorkPlan): string {
  if (steps.length === 0)
    return "Write the work plan for what the agent has last been asked. If a reply is all that it takes, give no steps.";
  return [
    "A step of the work plan has failed:",
    ...steps.map(
      ({ number, title, status, result }) => `${number}. ${title} (${status})${result ? `: ${result}` : ""}`,
    ),
    "Write the steps that remain, by another way. They replace those that are pending. If there is no way, give no steps.",
  ].join("\n");
}

export function awaitPlanner(state: ThreadState): Intervention | undefined {
  const workPlan = openWorkPlan(state);
  const thread_id = workPlan?.planner_thread_id;
  if (!thread_id) return undefined;
  const found = findings(state, thread_id);
  if (!found) return waiting;
  if (found.failed)
    return { reason: "failed", error: { kind: "no_answer", message: `The planner wrote no work plan: ${found.text}` } };
  // The gateway has held the answer to its schema.
  const { steps, reason } = found.value as Answer;
  const { exposure } = found;
  const written = steps.map(({ title, detail }) => ({ title: short(title), detail: short(detail) }));
  return [
    steps.length === 0 && workPlan.revision > 0
      ? { type: "work_plan.abandoned", reason: `The planner sees no way on. ${short(reason)}`.trim(), exposure }
      : { type: "work_plan.written", steps: written, exposure },
  ];
}

/** Asked when the agent would end its turn. With a step open it is reminded once, and then the step has failed. */
export function holdToWorkPlan(state: ThreadState): Intervention | undefined {
  const workPlan = openWorkPlan(state);
  const { ending } = state.turn;
  if (!workPlan || !ending || ending.reason === "refusal") return undefined;
  const current = currentStep(workPlan);
  if (!current) return beginPlanning(state);
  if (hasWorkOut(state)) return waiting;
  return [
    workPlan.isReminded
      ? failure(current, "The agent ended its turn twice with no report on it.")
      : { type: "work_plan.reminded" },
  ];
}

function failure({ number }: WorkStep, result: string): Fact {
  return { type: "work_plan.reported", step: number, status: "failed", result };
}

export const reportStep: ThreadCall = (state, call) => {
  const report = inputs.report_step.parse(call.input);
  const workPlan = openWorkPlan(state);
  const current = workPlan && currentStep(workPlan);
  if (!current) return [refused(call, { reason: "no step is under way" })];
  if (report.step !== current.number) return [refused(call, { reason: `step ${current.number} is the one under way` })];
  const next = workPlan.steps[current.number];
  const word =
    report.status === "failed"
      ? "Noted. Leave the other steps."
      : next
        ? `Noted. Next:\n${stepText(next)}`
        : "That was the last step. Give your reply.";
  return [{ type: "work_plan.reported", ...report }, succeeded(call, word)];
};
