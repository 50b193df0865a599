import assert from "node:assert";
import { plainText, type ToolResult } from "../../protocol/content.ts";
import type { FactOf } from "../../protocol/entries.ts";
import type { Mark } from "../../protocol/trust.ts";
import type { WorkflowFact } from "../../protocol/workflows.ts";
import { attemptEnded, callClosed, plannerMade, requestTaken } from "../guarded/exchanges.ts";
import type { ThreadState } from "../state.ts";
import { joined } from "../threads/tree.ts";
import { noTurn, type OpenCall, type Turn } from "../turn.ts";
import { stopAfter } from "./run.ts";
import type { RunState } from "./state.ts";
import { provenanceOfResult } from "./trust.ts";
import { valueOf } from "./values.ts";

/** The part of `evolve` that follows a run. */

export function evolveRun(state: ThreadState, id: string, fact: WorkflowFact): Partial<ThreadState> {
  if (fact.type === "workflow.refused") return {};
  if (fact.type === "workflow.requested") return requestTaken(state);
  if (fact.type === "workflow.created") return begun(state, fact);
  const { turn } = state;
  const { run } = turn;
  assert(run?.run_id === fact.run_id, "an entry of a run is on the thread that runs it");
  const changed = (changes: Partial<RunState>) => ({ turn: { ...turn, run: { ...run, ...changes } } });
  switch (fact.type) {
    case "workflow.status_changed":
      return changed({ status: fact.status });
    case "workflow.advanced":
      return changed({ taken: fact.outcomes });
    case "workflow.phase_started":
      return changed({ open: [...run.open, { phase: fact.phase, started_id: id }] });
    case "workflow.phase_ended":
      return changed({ open: run.open.filter(({ started_id }) => started_id !== fact.started_id) });
    case "workflow.ended":
      return {
        turn: { ...changed({ ending: fact.ending }).turn, ending: turn.ending ?? stopAfter(fact.ending) },
        exchanges: attemptEnded(state, fact.ending),
      };
  }
}

function begun(state: ThreadState, fact: WorkflowFact & { type: "workflow.created" }): Partial<ThreadState> {
  const { type: _type, thread_id: _thread, exposure, takes_mail, ...start } = fact;
  const { seq, at, turn, mailbox, settings } = state;
  const progress = { status: null, outcomes: [], chars: 0, taken: null, calls: 0, open: [], threads: {}, ending: null };
  const { grants, guarding } = turn;
  // A planner has been shown the lists already.
  const listing = !guarding && settings.agent.mcp_servers.length > 0;
  return {
    // No model will read it, and the run has its input.
    history: [],
    mailbox: takes_mail ? mailbox.slice(1) : mailbox,
    report: null,
    exposure: joined(state.exposure, exposure),
    turn: {
      ...noTurn,
      grants,
      guarding,
      owed: true,
      since: guarding ? turn.since : seq,
      listing,
      run: { ...start, at, ...progress },
    },
  };
}

/** A plan's calls join those that are open, and make no round. `round` is what the same reply of a model would change. */
export function planReplied(
  { turn }: ThreadState,
  run: RunState,
  { spent, checkFailures, pause, turn: { calls } }: Pick<ThreadState, "spent" | "checkFailures" | "pause" | "turn">,
): Partial<ThreadState> {
  if (calls.length === 0) return {};
  const next = { calls: [...turn.calls, ...calls], announced: false, run: { ...run, calls: run.calls + calls.length } };
  return { spent, checkFailures, pause, turn: { ...turn, ...next } };
}

/** The turn once one of its plan's calls has a result. */
export function settled(state: ThreadState, closed: OpenCall, result: ToolResult, marks?: readonly Mark[]): Turn {
  const { turn, at } = state;
  const { run, guarding } = turn;
  const { call } = closed;
  assert(run && call.site, "a plan's call is of its thread's run");
  const text = plainText(result.content);
  const given = result.is_error
    ? { ok: false as const, error: text }
    : { ok: true as const, value: valueOf(call, result) };
  const outcome = { index: call.site.index, ...given, provenance: provenanceOfResult(state, call, marks), at };
  return {
    ...turn,
    calls: turn.calls.filter((open) => open !== closed),
    guarding: guarding && callClosed(guarding, closed, result),
    announced: false,
    run: { ...run, outcomes: [...run.outcomes, outcome], chars: run.chars + text.length },
  };
}

/** A run keeps the threads that its calls make, and a guarded turn its planner. */
export function threadMade(
  { turn }: ThreadState,
  { thread_id: threadId, spec }: FactOf<"thread.created">,
): Partial<ThreadState> {
  const { run, guarding } = turn;
  if (guarding && spec.role === "planner") return { turn: plannerMade(turn, guarding, threadId) };
  const callId = spec.awaited?.call_id;
  return run && callId ? { turn: { ...turn, run: { ...run, threads: { ...run.threads, [callId]: threadId } } } } : {};
}
