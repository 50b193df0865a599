import assert from "node:assert";
import type { Change, Evaluation, FactOf } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { DefinedOutcome, OutcomeEvaluation, Verdict } from "../../protocol/outcomes.ts";
import { noTokens } from "../../protocol/session.ts";
import type { Stop } from "../../protocol/stop.ts";
import { clip } from "../../protocol/text.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Thread, ThreadState } from "../state.ts";
import { findThread, joined } from "../threads/tree.ts";
import { keepsTurn, type OpenOutcome } from "../turn.ts";
import { prodded } from "./prod.ts";
import { newWorkPlan } from "./work-plan.ts";

/** The part of `evolve` that takes an outcome to its verdict, and its views. An outcome lasts no longer than its turn. */

export function openOutcome(defined: DefinedOutcome): OpenOutcome {
  return { defined, iteration: 0, explanation: null, grading: null };
}

export function evolveOutcome(
  state: ThreadState,
  id: string,
  fact: FactOf<"outcome.evaluating" | "outcome.ongoing" | "outcome.evaluated">,
): Partial<ThreadState> {
  const { turn, at } = state;
  const { outcome } = turn;
  assert(outcome, "an evaluation is of the open outcome");
  const graded = (grading: OpenOutcome["grading"]) => ({ turn: { ...turn, outcome: { ...outcome, grading } } });
  if (fact.type === "outcome.evaluating") return graded({ startId: id, grader: fact.thread_id, beatAt: at });
  if (fact.type === "outcome.ongoing")
    return graded(outcome.grading && { ...outcome.grading, beatAt: at + limits.outcomeHeartbeatMs });

  const { result, explanation } = fact.evaluation;
  const exposure = joined(state.exposure, fact.exposure);
  const withOutcome = (next: OpenOutcome | null) => ({ ...state, exposure, turn: { ...turn, outcome: next } });
  if (result === "needs_revision") {
    const next = withOutcome({ ...outcome, iteration: outcome.iteration + 1, explanation, grading: null });
    const text = `The grader has found your work short of the rubric. Revise it.\n\n${explanation}`;
    return { exposure, ...prodded(next, text), workPlan: newWorkPlan(state) };
  }
  const closing = `The grader has found your work short of the rubric, and there will be no more revisions. Tell the user what is done and what is not.\n\n${explanation}`;
  return {
    exposure,
    outcomes: endedOutcomes(state, fact.evaluation),
    ...(result === "max_iterations_reached" ? prodded(withOutcome(null), closing) : { turn: withOutcome(null).turn }),
  };
}

/** The outcomes that have ended, once the open one has. With no evaluation, it has been dropped with its turn. */
export function endedOutcomes({ outcomes, turn: { outcome }, at }: ThreadState, last?: Evaluation): Thread["outcomes"] {
  if (!outcome) return outcomes;
  const { result = "interrupted", explanation = outcome.explanation } = last ?? {};
  assert(result !== "needs_revision", "an outcome that is being revised has not ended");
  const ended = { ...viewOf(outcome, result), explanation, completed_at: timestamp(at) };
  return [...outcomes, ended].slice(-limits.outcomesListedMax);
}

export function evaluationOf(
  { tree }: ThreadState,
  { defined, iteration, grading }: OpenOutcome,
  result: Verdict,
  explanation: string,
): Evaluation {
  return {
    outcome_id: defined.outcome_id,
    outcome_evaluation_start_id: grading?.startId ?? "",
    iteration,
    result,
    explanation: clip(explanation, limits.explanationCharsMax),
    usage: findThread(tree, grading?.grader ?? "")?.used.tokens ?? noTokens,
  };
}

/** The verdict on an outcome whose turn ends before it has one. */
export function cutShort(state: ThreadState, stop: Stop): { evaluation?: Evaluation } {
  const { outcome } = state.turn;
  if (!outcome || keepsTurn(stop)) return {};
  const failure = failureOf(stop);
  const explanation = failure ?? "The work was interrupted.";
  return { evaluation: evaluationOf(state, outcome, failure ? "failed" : "interrupted", explanation) };
}

function failureOf(stop: Stop): string | undefined {
  if (stop.reason === "failed") return `The agent's turn failed. ${stop.error.message}`;
  return stop.reason === "refusal" ? "The agent's model refused the task." : undefined;
}

/** When the client is next to be told that the grader is still at work. */
export function nextBeatOf({ turn }: Thread, threads: Readonly<Record<string, Thread>>): number {
  const grading = turn.ending?.reason === "interrupted" ? undefined : turn.outcome?.grading;
  return grading && threads[grading.grader]?.status === "running" ? grading.beatAt : Infinity;
}

function viewOf({ defined, iteration, explanation }: OpenOutcome, result: OutcomeEvaluation["result"]) {
  const { outcome_id, description } = defined;
  const type = "outcome_evaluation" as const;
  return { type, outcome_id, description, iteration, result, explanation, completed_at: null };
}

export function outcomesOf({ outcomes, turn: { outcome } }: Thread): readonly OutcomeEvaluation[] {
  return outcome ? [...outcomes, viewOf(outcome, outcome.grading ? "evaluating" : "running")] : outcomes;
}

/** With those that still wait in the inbox. */
export function withPending(logged: readonly OutcomeEvaluation[], waiting: readonly Change[]): OutcomeEvaluation[] {
  const pending = waiting
    .filter((change) => change.type === "user.define_outcome")
    .filter(({ outcome_id }) => !logged.some((other) => other.outcome_id === outcome_id));
  return [...logged, ...pending.map((defined) => viewOf(openOutcome(defined), "pending"))];
}

/** Whether an outcome is still being worked on once the brain has taken `change`. */
export function pursuesAfter(pursues: boolean, change: Change, primary: string): boolean {
  if (change.type === "user.interrupt") return pursues && (change.session_thread_id ?? primary) !== primary;
  return change.type === "user.define_outcome" || (pursues && change.type !== "session.rewound");
}
