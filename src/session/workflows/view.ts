import { plainText, type ToolResult } from "../../protocol/content.ts";
import type { Entry, Fact, FactOf } from "../../protocol/entries.ts";
import { answeredId } from "../../protocol/inputs.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { clip } from "../../protocol/text.ts";
import { timestamp } from "../../protocol/time.ts";
import { type CallSite, phaseId, type WorkflowRun, type WorkflowStep } from "../../protocol/workflows.ts";
import type { SessionState } from "../state.ts";
import { awaitsClient, type OpenCall } from "../turn.ts";
import { resultOf } from "./events.ts";

const excerpt = (text: string) => clip(text, limits.workflowStepCharsMax);

/** A run and its steps. `later` is the entries of its thread since its start, and `present` says what each open step waits for. */
export async function runView(
  start: FactOf<"workflow.created">,
  at: number,
  later: AsyncIterable<Entry>,
  present: SessionState,
): Promise<WorkflowRun> {
  const { run_id: id, thread_id, name, description, language, source } = start;
  const steps = new Map<string, WorkflowStep>();
  const change = (callId: string | undefined, changes: Partial<WorkflowStep>) =>
    Object.assign(steps.get(callId ?? "") ?? {}, changes);
  /** By phase, how many branches are in it. */
  const inside = new Map<number, number>();
  let end: { at: number; fact: FactOf<"workflow.ended"> } | undefined;

  for await (const { fact, at } of later) {
    if (fact.type === "workflow.ended") {
      end = { at, fact };
      break;
    }
    if (fact.type === "workflow.phase_started" || fact.type === "workflow.phase_ended")
      inside.set(fact.phase, (inside.get(fact.phase) ?? 0) + (fact.type === "workflow.phase_started" ? 1 : -1));
    if (fact.type === "thread.created") change(fact.spec.awaited?.call_id, { thread_id: fact.thread_id });
    for (const part of fact.type === "harness.replied" ? fact.parts : [])
      if (part.type === "tool_call" && part.site) steps.set(part.id, newStep(part, part.site, at));
    const { callId, result } = resultIn(fact) ?? {};
    if (result) {
      const status = result.is_error ? "failed" : "completed";
      change(callId, { status, result: excerpt(plainText(result.content)), ended_at: timestamp(at) });
    }
  }
  const turn = end ? undefined : present.threads[thread_id]?.turn;
  for (const open of turn?.calls ?? []) change(open.call.id, standing(open));

  const ending = end?.fact.ending;
  const failure = ending?.type === "error" ? ending.failure : undefined;
  return {
    type: "workflow_run",
    id,
    thread_id,
    name,
    description,
    language,
    source,
    status: turn?.run ? (turn.run.status ?? "running") : "ended",
    result: ending ? resultOf(ending) : turn?.run ? null : { type: "stopped" },
    output: ending?.type === "completed" ? ending.value : null,
    failure: failure ? { line: failure.line, column: failure.column, message: failure.message } : null,
    phases: start.phases.map((name, index) => ({
      id: phaseId(id, index),
      name,
      status: !inside.has(index) ? "pending" : turn?.run && inside.get(index) ? "running" : "ended",
    })),
    steps: [...steps.values()],
    created_at: timestamp(at),
    ended_at: end ? timestamp(end.at) : null,
  };
}

/** It stays `stopped` unless it gets a result, or is still open. */
function newStep({ id, name, input, reason }: ToolCall, site: CallSite, at: number): WorkflowStep {
  return {
    id,
    name,
    line: site.line,
    phase: site.phase,
    status: "stopped",
    input: excerpt(JSON.stringify(input)),
    result: null,
    reason: reason ?? null,
    provenance: { control: site.control, arguments: site.arguments },
    thread_id: null,
    until: null,
    created_at: timestamp(at),
    ended_at: null,
  };
}

function resultIn(fact: Fact): { callId: string; result: ToolResult } | undefined {
  if (fact.type === "tool.finished") return { callId: fact.call_id, result: fact.result };
  if (fact.type !== "user.custom_tool_result" && fact.type !== "user.tool_result") return undefined;
  return { callId: answeredId(fact), result: { content: fact.content ?? [], is_error: !!fact.is_error } };
}

function standing(open: OpenCall): Pick<WorkflowStep, "status" | "until"> {
  const until = open.stage === "ready" ? open.notBefore : open.expiresAt;
  return {
    status: awaitsClient(open) ? "waiting" : until ? "sleeping" : "running",
    until: until ? timestamp(until) : null,
  };
}
