import assert from "node:assert";
import { plainText, type ToolResult } from "../../protocol/content.ts";
import type { ToolCall } from "../../protocol/entries.ts";
import type { Mark } from "../../protocol/trust.ts";
import type { WorkflowFact } from "../../protocol/workflows.ts";
import { noTurn, type ThreadState, type Turn } from "../state.ts";
import { joined } from "../threads/tree.ts";
import { type RunState, stopAfter } from "./run.ts";
import { provenanceOfResult } from "./trust.ts";
import { valueOf } from "./values.ts";

/** The part of `evolve` that follows a run. */

export function evolveRun(state: ThreadState, id: string, fact: WorkflowFact): Partial<ThreadState> {
  if (fact.type === "workflow.refused") return {};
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
      return { turn: { ...changed({ ending: fact.ending }).turn, ending: turn.ending ?? stopAfter(fact.ending) } };
  }
}

function begun(state: ThreadState, fact: WorkflowFact & { type: "workflow.created" }): Partial<ThreadState> {
  const { type: _type, thread_id: _thread, exposure, takes_mail, ...start } = fact;
  const { seq, at, turn, mailbox, settings } = state;
  const progress = { status: null, outcomes: [], chars: 0, taken: null, calls: 0, open: [], threads: {}, ending: null };
  const listing = settings.agent.mcp_servers.length > 0;
  return {
    // No model will read it, and the run has its input.
    history: [],
    mailbox: takes_mail ? mailbox.slice(1) : mailbox,
    report: null,
    exposure: joined(state.exposure, exposure),
    turn: { ...noTurn, grants: turn.grants, owed: true, since: seq, listing, run: { ...start, at, ...progress } },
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
export function settled(state: ThreadState, call: ToolCall, result: ToolResult, marks?: readonly Mark[]): Turn {
  const { turn, at } = state;
  const { run } = turn;
  assert(run && call.site, "a plan's call is of its thread's run");
  const text = plainText(result.content);
  const given = result.is_error
    ? { ok: false as const, error: text }
    : { ok: true as const, value: valueOf(call, result) };
  const outcome = { index: call.site.index, ...given, provenance: provenanceOfResult(state, call, marks), at };
  return {
    ...turn,
    calls: turn.calls.filter((open) => open.call !== call),
    announced: false,
    run: { ...run, outcomes: [...run.outcomes, outcome], chars: run.chars + text.length },
  };
}

/** A run keeps the threads that its calls make. */
export function threadMade({ turn }: ThreadState, threadId: string, callId: string | undefined): Partial<ThreadState> {
  const { run } = turn;
  return run && callId ? { turn: { ...turn, run: { ...run, threads: { ...run.threads, [callId]: threadId } } } } : {};
}
