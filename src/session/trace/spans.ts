import { plainText, type ToolResult } from "../../protocol/content.ts";
import type { EgressRecord } from "../../protocol/egress.ts";
import type { Entry, FactOf, Reply } from "../../protocol/entries.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { noTokens } from "../../protocol/session.ts";
import { clip } from "../../protocol/text.ts";
import { timestamp } from "../../protocol/time.ts";
import { subjectOf } from "../../protocol/tools.ts";
import type { ModelSpan, MomentSpan, Span, ToolSpan, WaitSpan } from "../../protocol/trace.ts";
import { expiredReason } from "../calls.ts";
import { isRunOutside } from "../tools/tool.ts";

/** What each kind of span says. */

/** A span that has begun. A crash or a fork is logged long after it cut one short, which `cutAt` then says. */
export interface Open<Kind extends Span> {
  readonly span: Kind;
  cutAt?: number;
}

/** A call that has no result yet. */
export interface TracedCall {
  readonly call: ToolCall;
  attempts: number;
  attempt?: Open<ToolSpan>;
  wait?: Open<WaitSpan>;
  /** What a confirmation names while the proxy holds one of its requests. */
  holdId?: string;
  /** A remote agent is at work on it, and its thread sleeps. */
  isParked?: boolean;
  by: Span["by"];
  /** Why it will have failed, if it does. */
  fate?: "denied" | "interrupted";
}

export function endedAt<Kind extends Span>(
  { span, cutAt }: Open<Kind>,
  { id, seq, at }: Entry,
  result?: Partial<NoInfer<Kind>>,
): Kind {
  const end = cutAt ?? at;
  const timing = { ended_at: timestamp(end), duration_ms: end - Date.parse(span.started_at) };
  return { ...span, event_id: id, seq, ...timing, ...result };
}

export function begun({ id, seq, at, thread }: Entry) {
  return {
    id,
    thread_id: thread,
    event_id: id,
    seq,
    started_at: timestamp(at),
    ended_at: null,
    duration_ms: null,
    by: null,
  };
}

export function byOf({ actor }: Entry): Pick<Span, "by"> {
  return { by: actor === "brain" || actor === "drover" ? null : { key_id: actor, key_name: null } };
}

function short(text: string): string {
  const { traceSubjectCharsMax: charsMax } = limits;
  return clip(clip(text.trim(), charsMax * 4).replace(/\s+/g, " "), charsMax);
}

export function waiting(entry: Entry, cause: WaitSpan["cause"], subject: string, callId?: string): Open<WaitSpan> {
  const id = `${callId ?? entry.id}.wait${entry.seq}`;
  return { span: { ...begun(entry), id, type: "wait", cause, call_id: callId ?? null, subject: short(subject) } };
}

export function requestOf(entry: Entry, { summarises, model, endpoint, why }: FactOf<"model.requested">): ModelSpan {
  const unanswered = { subject: "", outcome: null, error: null, tokens: noTokens, estimated: false, cost: 0 };
  return {
    ...begun(entry),
    type: "model",
    purpose: summarises ? "summary" : "step",
    model,
    endpoint,
    why,
    ...unanswered,
  };
}

export function replyOf(fact: FactOf<"model.replied" | "model.summarised" | "model.failed">): Partial<ModelSpan> {
  if (fact.type === "model.failed") return { outcome: "failed", error: fact.error, subject: short(fact.error.message) };
  if (fact.type === "model.summarised") return { outcome: "complete", subject: short(fact.text) };
  return { outcome: fact.ending, subject: gistOf(fact) };
}

function gistOf({ parts }: Reply): string {
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join(" ");
  const names = parts.flatMap((part) => (part.type === "tool_call" ? part.name : []));
  return short(text) || short(names.length > 0 ? `Calls ${names.join(", ")}` : "");
}

export function labelOf(call: ToolCall): string {
  return `${call.name} ${short(subjectOf(call.input))}`;
}

export function asked(entry: Entry, call: ToolCall): TracedCall {
  const traced = { call, attempts: 0, by: null };
  if (call.permission === "deny") return { ...traced, fate: "denied" };
  const wait =
    call.permission === "ask" ? waiting(entry, "approval", labelOf(call), call.id) : awaitingResult(entry, call);
  return { ...traced, wait };
}

export function awaitingResult(entry: Entry, call: ToolCall): Open<WaitSpan> | undefined {
  return isRunOutside(call.runner) ? waiting(entry, "client", labelOf(call), call.id) : undefined;
}

/** The id of the span of a call's attempt. They count from 1. */
export function attemptId(callId: string, attempt: number): string {
  return attempt > 1 ? `${callId}.${attempt}` : callId;
}

export function attemptAt(entry: Entry, { call, attempts, by }: TracedCall): Open<ToolSpan> {
  const { id, name, runner, permission, rule, reason = null } = call;
  const asked = { call_id: id, name, subject: short(subjectOf(call.input)), runner, permission, rule, reason, by };
  const unfinished = { outcome: null, error: null, hosts: [], sandbox_id: null };
  return {
    span: { ...begun(entry), id: attemptId(id, attempts + 1), type: "tool", ...asked, ...unfinished },
  };
}

export function outcomeOf(
  { fate, attempt }: TracedCall,
  { result, rule }: FactOf<"tool.finished">,
): ToolSpan["outcome"] {
  if (!result.is_error) return "ok";
  const wasKeptBack = !attempt && (rule ? rule !== "timeout" : plainText(result.content) === expiredReason);
  return fate ?? (wasKeptBack ? "denied" : "error");
}

export function errorOf({ content, is_error }: ToolResult): Pick<ToolSpan, "error"> {
  return { error: is_error ? short(plainText(content)) : null };
}

export function hostsOf(records: readonly EgressRecord[] = []): ToolSpan["hosts"] {
  return [...Map.groupBy(records, ({ host }) => host)].slice(0, limits.traceHostsMax).map(([host, requests]) => ({
    host,
    requests: requests.length,
    failed: requests.filter(({ failure }) => failure).length,
  }));
}

export function momentOf({ fact }: Entry): (Pick<MomentSpan, "cause" | "subject"> & { to_seq?: number }) | undefined {
  switch (fact.type) {
    case "user.message":
    case "system.message":
      return { cause: "message", subject: short(plainText(fact.content)) };
    case "user.define_outcome":
      return { cause: "message", subject: short(fact.description) };
    case "thread.mailed":
      return { cause: "mail", subject: short(fact.text) };
    case "user.interrupt":
      return { cause: "interrupt", subject: "" };
    case "harness.replied":
      return { cause: "harness", subject: gistOf(fact) };
    case "context.masked":
      return { cause: "compaction", subject: "Old results were replaced by their paths" };
    case "context.summarised":
      return { cause: "compaction", subject: `Old rounds were ${fact.by === "model" ? "summarised" : "pruned"}` };
    case "sandbox.changed":
      return { cause: "files", subject: "Changed by no call of this session" };
    case "thread.stopped":
      return fact.stop.reason === "failed" ? { cause: "failure", subject: short(fact.stop.error.message) } : undefined;
    case "session.forked":
      return { cause: "fork", subject: fact.settings.forked_from?.session_id ?? "" };
    case "session.rewound":
      return { cause: "rewind", subject: fact.event_id, to_seq: fact.to };
    default:
      return undefined;
  }
}
