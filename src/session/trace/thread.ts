import type { Entry, FactOf } from "../../protocol/entries.ts";
import { answeredId } from "../../protocol/inputs.ts";
import type { ModelSpan, Span, ToolSpan, WaitSpan } from "../../protocol/trace.ts";
import {
  asked,
  attemptAt,
  awaitingResult,
  byOf,
  endedAt,
  errorOf,
  hostsOf,
  labelOf,
  type Open,
  outcomeOf,
  replyOf,
  requestOf,
  type TracedCall,
  waiting,
} from "./spans.ts";

/** Pairs the entries of one thread into spans. */
export class ThreadTracer {
  #lastAt = 0;
  #request: Open<ModelSpan> | undefined;
  /** A wait of the whole thread. */
  #wait: Open<WaitSpan> | undefined;
  readonly #calls = new Map<string, TracedCall>();
  readonly #ended: Span[] = [];

  get isAtRest(): boolean {
    return !this.#request && !this.#wait && this.#calls.size === 0;
  }

  get open(): Span[] {
    const ofCalls = [...this.#calls.values()].flatMap(({ attempt, wait }) => [attempt, wait]);
    return [this.#request, ...ofCalls, this.#wait].flatMap((open) => open?.span ?? []);
  }

  take(entry: Entry, lastAt: number): Span[] {
    this.#lastAt = lastAt;
    this.#ofThread(entry);
    this.#ofModel(entry);
    this.#ofCalls(entry);
    return this.#ended.splice(0);
  }

  /** The thread has ended, and no entry will close what it had open. */
  cutShort(entry: Entry): Span[] {
    if (this.#request) this.#end(this.#request, entry, { outcome: "failed" });
    this.#request = undefined;
    this.#dropCalls(entry);
    return this.#ended.splice(0);
  }

  #dropCalls(entry: Entry): void {
    for (const traced of this.#calls.values()) this.#finish(traced, entry, { outcome: "interrupted" });
    this.#endWait(entry);
  }

  #ofThread(entry: Entry): void {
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
        if (stop.reason === "waiting") this.#wait = waiting(entry, "threads", "");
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
        return this.#dropCalls(entry);
      default:
    }
  }

  /** A thread is rescheduled with no error either because all that it could start is deferred, or after a crash. */
  #waitsOnPurpose(): boolean {
    const calls = [...this.#calls.values()];
    const isDeferred = ({ wait }: TracedCall) => wait?.span.cause === "retry" || wait?.span.cause === "spacing";
    const isAttended = ({ attempt, holdId, isParked }: TracedCall) => attempt && !holdId && !isParked;
    return calls.some((each) => isDeferred(each) || each.isParked) && !calls.some(isAttended);
  }

  /** What the server was doing died with it, at a time that nothing recorded. What a hand or a remote agent was doing went on. */
  #recovered(entry: Entry): void {
    const died = [...this.#calls.values()].filter(({ call }) => !["sandbox", "stdio", "a2a"].includes(call.runner));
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
      case "delegation.parked":
      case "delegation.progressed": {
        const traced = this.#calls.get("call_id" in fact ? fact.call_id : fact.delegation.call_id);
        if (traced) traced.isParked = fact.type === "delegation.parked";
        return;
      }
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
        // A call between threads takes no time but what its thread spends waiting.
        if (call.runner !== "threads") traced.attempt ??= attemptAt(entry, traced);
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

  #end<Kind extends Span>(open: Open<Kind>, entry: Entry, result?: Partial<NoInfer<Kind>>): void {
    this.#ended.push(endedAt(open, entry, result));
  }
}
