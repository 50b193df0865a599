import { plainText, type ToolResult } from "../protocol/content.ts";
import type { EgressRecord } from "../protocol/egress.ts";
import type { Entry, FactOf, Reply, ToolCall } from "../protocol/entries.ts";
import { answeredId } from "../protocol/inputs.ts";
import { limits } from "../protocol/limits.ts";
import { noTokens } from "../protocol/session.ts";
import { clip } from "../protocol/text.ts";
import type { ModelSpan, MomentSpan, Span, ToolSpan, WaitSpan } from "../protocol/trace.ts";
import { expiredReason } from "./calls.ts";
import { isRunOutside } from "./tools/tool.ts";

/** A span that has begun. A crash or a fork is logged long after it cut one short, which `cutAt` then says. */
interface Open<Kind extends Span> {
  readonly span: Kind;
  cutAt?: number;
}

/** A call that has no result yet. */
interface TracedCall {
  readonly call: ToolCall;
  attempts: number;
  attempt?: Open<ToolSpan>;
  wait?: Open<WaitSpan>;
  /** What a confirmation names while the proxy holds one of its requests. */
  holdId?: string;
  by: Span["by"];
  /** Why it will have failed, if it does. */
  fate?: "denied" | "interrupted";
}

/**
 * The view of a log as spans. It reads nothing but the entries that it is given, and can begin wherever an earlier one
 * `isAtRest`, so following a session costs one step's entries, however long the log is.
 */
export class Tracer {
  #lastAt: number;
  #request: Open<ModelSpan> | undefined;
  /** A wait of the whole session. */
  #wait: Open<WaitSpan> | undefined;
  readonly #calls = new Map<string, TracedCall>();
  readonly #ended: Span[] = [];

  /** `lastAt` is the time of the entry before the first that it takes. */
  constructor(lastAt = 0) {
    this.#lastAt = lastAt;
  }

  get isAtRest(): boolean {
    return !this.#request && !this.#wait && this.#calls.size === 0;
  }

  get open(): Span[] {
    const ofCalls = [...this.#calls.values()].flatMap(({ attempt, wait }) => [attempt, wait]);
    return [this.#request, ...ofCalls, this.#wait].flatMap((open) => open?.span ?? []).sort((a, b) => a.seq - b.seq);
  }

  /** The spans that the next entry ends. */
  take(entry: Entry): Span[] {
    this.#ofSession(entry);
    this.#ofModel(entry);
    this.#ofCalls(entry);
    const moment = momentOf(entry);
    if (moment)
      this.#end<MomentSpan>({ span: { ...begun(entry), type: "moment", to_seq: null, ...moment } }, entry, byOf(entry));
    this.#lastAt = entry.at;
    return this.#ended.splice(0);
  }

  #ofSession(entry: Entry): void {
    const { fact } = entry;
    switch (fact.type) {
      case "thread.started":
        return this.#endWait(entry);
      case "thread.rescheduled":
        if (fact.error) this.#wait = waiting(entry, "retry", fact.error.message);
        else if (!this.#waitsOnPurpose()) this.#recovered(entry);
        return;
      case "thread.stopped": {
        const { stop } = fact;
        this.#endWait(entry);
        if (stop.reason === "paused") this.#wait = waiting(entry, "pause", stop.suspension?.reason ?? "");
        if (stop.reason === "budget_reached") this.#wait = waiting(entry, "budget", stop.limit);
        return;
      }
      case "session.resumed":
      case "session.stepped":
        return this.#wait?.span.cause === "pause" ? this.#endWait(entry) : undefined;
      case "session.forked":
        // The entries that close the origin's request and calls follow.
        if (this.#wait) this.#wait.cutAt = this.#lastAt;
        for (const open of [this.#request, ...this.#calls.values().flatMap((each) => [each.attempt, each.wait])])
          if (open) open.cutAt ??= this.#lastAt;
        return this.#endWait(entry);
      case "session.rewound":
      case "session.archived":
        for (const traced of this.#calls.values()) this.#finish(traced, entry, { outcome: "interrupted" });
        return this.#endWait(entry);
      default:
    }
  }

  /** A session is rescheduled with no error either because all that it could start is deferred, or after a crash. */
  #waitsOnPurpose(): boolean {
    const calls = [...this.#calls.values()];
    const isDeferred = ({ wait }: TracedCall) => wait?.span.cause === "retry" || wait?.span.cause === "spacing";
    return calls.some(isDeferred) && !calls.some(({ attempt, holdId }) => attempt && !holdId);
  }

  /** What the server was doing died with it, at a time that nothing recorded. What a hand was doing went on. */
  #recovered(entry: Entry): void {
    const died = [...this.#calls.values()].filter(({ call }) => call.runner !== "sandbox" && call.runner !== "stdio");
    for (const open of [this.#request, ...died.map(({ attempt }) => attempt)]) if (open) open.cutAt ??= this.#lastAt;
    this.#end(waiting({ ...entry, at: this.#lastAt }, "outage", ""), entry);
  }

  #ofModel(entry: Entry): void {
    const { fact } = entry;
    if (fact.type === "model.requested") this.#request = { span: requestOf(entry, fact) };
    if (fact.type !== "model.replied" && fact.type !== "model.summarised" && fact.type !== "model.failed") return;
    const { tokens, cost, estimated = false } = fact;
    if (this.#request) this.#end(this.#request, entry, { tokens, cost, estimated, ...replyOf(fact) });
    this.#request = undefined;
  }

  #ofCalls(entry: Entry): void {
    const { fact } = entry;
    switch (fact.type) {
      case "model.replied":
      case "harness.replied":
        for (const part of fact.parts) if (part.type === "tool_call") this.#calls.set(part.id, asked(entry, part));
        return;
      case "user.interrupt":
      case "session.forked":
        for (const traced of this.#calls.values()) traced.fate ??= "interrupted";
        return;
      case "user.tool_confirmation":
        return this.#confirmed(entry, fact);
      case "user.custom_tool_result":
      case "user.tool_result": {
        const traced = this.#calls.get(answeredId(fact));
        const result = { content: fact.content ?? [], is_error: !!fact.is_error };
        return traced && this.#finish(traced, entry, { outcome: fact.is_error ? "error" : "ok", ...errorOf(result) });
      }
      case "tool.started":
      case "tool.deferred":
      case "tool.held":
      case "tool.released":
      case "tool.finished": {
        const traced = this.#calls.get(fact.call_id);
        return traced && this.#advance(traced, entry, fact);
      }
      default:
    }
  }

  #confirmed(entry: Entry, { tool_use_id, result }: FactOf<"user.tool_confirmation">): void {
    const traced = this.#calls.get(tool_use_id) ?? this.#calls.values().find(({ holdId }) => holdId === tool_use_id);
    if (!traced) return;
    this.#endWaitOf(traced, entry);
    traced.by = byOf(entry).by;
    if (traced.holdId) return;
    if (result === "deny") traced.fate = "denied";
    else traced.wait = awaitingResult(entry, traced.call);
  }

  #advance(traced: TracedCall, entry: Entry, fact: Extract<Entry["fact"], { type: `tool.${string}` }>): void {
    const { call } = traced;
    this.#endWaitOf(traced, entry);
    switch (fact.type) {
      case "tool.started":
        traced.attempt ??= attemptAt(entry, traced);
        return;
      case "tool.deferred":
        if (traced.attempt) this.#endAttempt(traced, entry, { outcome: "retried", hosts: hostsOf(fact.egress) });
        traced.wait = waiting(entry, fact.cause, labelOf(call), call.id);
        return;
      case "tool.held":
        traced.holdId = entry.id;
        traced.wait = waiting(entry, "approval", fact.reason, call.id);
        return;
      case "tool.released":
        traced.holdId = undefined;
        return;
      case "tool.finished":
        return this.#finish(traced, entry, {
          outcome: outcomeOf(traced, fact),
          ...errorOf(fact.result),
          ...(fact.rule && { rule: fact.rule, reason: null }),
          hosts: hostsOf(fact.egress),
          sandbox_id: fact.sandbox_id ?? null,
        });
    }
  }

  #finish(traced: TracedCall, entry: Entry, result: Partial<ToolSpan>): void {
    this.#endWaitOf(traced, entry);
    this.#endAttempt(traced, entry, result);
    this.#calls.delete(traced.call.id);
  }

  #endAttempt(traced: TracedCall, entry: Entry, result: Partial<ToolSpan>): void {
    this.#end(traced.attempt ?? attemptAt(entry, traced), entry, { by: traced.by, ...result });
    traced.attempt = undefined;
    traced.attempts++;
  }

  #endWaitOf(traced: TracedCall, entry: Entry): void {
    if (traced.wait) this.#end(traced.wait, entry, byOf(entry));
    traced.wait = undefined;
  }

  #endWait(entry: Entry): void {
    if (this.#wait) this.#end(this.#wait, entry, byOf(entry));
    this.#wait = undefined;
  }

  #end<Kind extends Span>({ span, cutAt }: Open<Kind>, { id, seq, at }: Entry, result?: Partial<NoInfer<Kind>>): void {
    const end = cutAt ?? at;
    const timing = { ended_at: new Date(end).toISOString(), duration_ms: end - Date.parse(span.started_at) };
    const ended: Kind = { ...span, event_id: id, seq, ...timing, ...result };
    this.#ended.push(ended);
  }
}

function begun({ id, seq, at }: Entry) {
  return { id, event_id: id, seq, started_at: new Date(at).toISOString(), ended_at: null, duration_ms: null, by: null };
}

function byOf({ actor }: Entry): Pick<Span, "by"> {
  return { by: actor === "brain" || actor === "drover" ? null : { key_id: actor, key_name: null } };
}

function short(text: string): string {
  const { traceSubjectCharsMax: charsMax } = limits;
  return clip(clip(text.trim(), charsMax * 4).replace(/\s+/g, " "), charsMax);
}

function waiting(entry: Entry, cause: WaitSpan["cause"], subject: string, callId?: string): Open<WaitSpan> {
  const id = `${callId ?? entry.id}.wait${entry.seq}`;
  return { span: { ...begun(entry), id, type: "wait", cause, call_id: callId ?? null, subject: short(subject) } };
}

function requestOf(entry: Entry, { summarises, model, endpoint, why }: FactOf<"model.requested">): ModelSpan {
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

function replyOf(fact: FactOf<"model.replied" | "model.summarised" | "model.failed">): Partial<ModelSpan> {
  if (fact.type === "model.failed") return { outcome: "failed", error: fact.error, subject: short(fact.error.message) };
  if (fact.type === "model.summarised") return { outcome: "complete", subject: short(fact.text) };
  return { outcome: fact.ending, subject: gistOf(fact) };
}

function gistOf({ parts }: Reply): string {
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join(" ");
  const names = parts.flatMap((part) => (part.type === "tool_call" ? part.name : []));
  return short(text) || short(names.length > 0 ? `Calls ${names.join(", ")}` : "");
}

function subjectOf({ input }: ToolCall): string {
  const subject = input.command ?? input.file_path ?? input.pattern ?? input.url ?? input.query;
  return short(typeof subject === "string" ? subject : JSON.stringify(input));
}

function labelOf(call: ToolCall): string {
  return `${call.name} ${subjectOf(call)}`;
}

function asked(entry: Entry, call: ToolCall): TracedCall {
  const traced = { call, attempts: 0, by: null };
  if (call.permission === "deny") return { ...traced, fate: "denied" };
  const wait =
    call.permission === "ask" ? waiting(entry, "approval", labelOf(call), call.id) : awaitingResult(entry, call);
  return { ...traced, wait };
}

function awaitingResult(entry: Entry, call: ToolCall): Open<WaitSpan> | undefined {
  return isRunOutside(call.runner) ? waiting(entry, "client", labelOf(call), call.id) : undefined;
}

function attemptAt(entry: Entry, { call, attempts, by }: TracedCall): Open<ToolSpan> {
  const { id, name, runner, permission, rule, reason = null } = call;
  const asked = { call_id: id, name, subject: subjectOf(call), runner, permission, rule, reason, by };
  const unfinished = { outcome: null, error: null, hosts: [], sandbox_id: null };
  return {
    span: { ...begun(entry), id: attempts ? `${id}.${attempts + 1}` : id, type: "tool", ...asked, ...unfinished },
  };
}

function outcomeOf({ fate, attempt }: TracedCall, { result, rule }: FactOf<"tool.finished">): ToolSpan["outcome"] {
  if (!result.is_error) return "ok";
  const wasKeptBack = !attempt && (rule ? rule !== "timeout" : plainText(result.content) === expiredReason);
  return fate ?? (wasKeptBack ? "denied" : "error");
}

function errorOf({ content, is_error }: ToolResult): Pick<ToolSpan, "error"> {
  return { error: is_error ? short(plainText(content)) : null };
}

function hostsOf(records: readonly EgressRecord[] = []): ToolSpan["hosts"] {
  return [...Map.groupBy(records, ({ host }) => host)].slice(0, limits.traceHostsMax).map(([host, requests]) => ({
    host,
    requests: requests.length,
    failed: requests.filter(({ failure }) => failure).length,
  }));
}

function momentOf({ fact }: Entry): (Pick<MomentSpan, "cause" | "subject"> & { to_seq?: number }) | undefined {
  switch (fact.type) {
    case "user.message":
    case "system.message":
      return { cause: "message", subject: short(plainText(fact.content)) };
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
