import { parsePlan } from "../../plan/parse.ts";
import type { Fact } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { Stop } from "../../protocol/stop.ts";
import type { Report, ThreadSpec } from "../../protocol/threads.ts";
import { planLanguage, type RunEnding, type RunError, type RunStart } from "../../protocol/workflows.ts";
import type { SessionState, ThreadState } from "../state.ts";
import { located } from "./plans.ts";
import type { RunState } from "./state.ts";

/** How a run begins and ends. */

/** Whether a thread runs plans, and so has no model of its own. */
export function runsPlans({ settings, spec }: { settings: Pick<Settings, "agent">; spec: ThreadSpec | null }): boolean {
  const { workflow, guarded = false } = settings.agent.drover;
  return spec?.role === "workflow" || workflow !== undefined || guarded;
}

/** The agents that a thread's plan can run. A plan that the session's agent wrote has that agent's. */
export function rosterFor({ spec, settings, tree }: ThreadState) {
  return rosterOf((spec?.role === "workflow" ? tree.settings : settings).agent.multiagent, "workflows");
}

/** A decision draws no random number, so a run is named for the place in the log at which it is decided on. */
function nextRunId({ primary, seq }: SessionState): string {
  return `wrun_${primary.slice(-24, -8)}${`${seq}`.padStart(8, "0")}`;
}

export function runStart(
  { tree }: ThreadState,
  now: number,
  given: Pick<RunStart, "name" | "description" | "source" | "input" | "provenance">,
): RunStart {
  const result = parsePlan(given.source);
  const phases = result.ok ? result.plan.phases : [];
  return { run_id: nextRunId(tree), language: planLanguage, phases, expires_at: now + limits.workflowMsMax, ...given };
}

export function failure(type: RunError["type"], message: string): RunEnding {
  return { type: "error", error: { type, message } };
}

/** The last entries of a run, which close every phase that it is in. */
export function runEnd({ run_id, open }: Pick<RunState, "run_id" | "open">, ending: RunEnding): Fact[] {
  return [
    ...open.toReversed().map((phase): Fact => ({ type: "workflow.phase_ended", run_id, ...phase })),
    { type: "workflow.ended", run_id, ending },
  ];
}

/** The runs that have not ended, with their threads. */
export function openRuns({ threads }: SessionState): { thread: string; run: RunState }[] {
  return Object.values(threads).flatMap(({ thread, turn: { run } }) => (run && !run.ending ? { thread, run } : []));
}

/** What ends every run, for a session that ends or goes back. */
export function runsDropped(state: SessionState): { thread: string; fact: Fact }[] {
  return openRuns(state).flatMap(({ thread, run }) =>
    runEnd(run, { type: "stopped" }).map((fact) => ({ thread, fact })),
  );
}

/** How the turn of a run ends. */
export function stopAfter(ending: RunEnding): Stop {
  if (ending.type !== "error") return { reason: ending.type === "completed" ? "end_turn" : "interrupted" };
  const message = ending.failure ? `The workflow failed at ${located(ending.failure)}` : ending.error.message;
  return { reason: "failed", error: { kind: "workflow", message } };
}

export function resultText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** The report of a run that has completed. For a thread that owes an answer, the result is that answer. */
export function runReport({ turn, spec }: ThreadState): Report | undefined {
  const ending = turn.run?.ending;
  if (ending?.type !== "completed") return undefined;
  const { value } = ending;
  return spec?.answer ? { text: JSON.stringify(value), value } : { text: resultText(value) || '""' };
}
