import { type Entry, isReply } from "../../protocol/entries.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { Span } from "../../protocol/trace.ts";
import type { SessionState } from "../../session/state.ts";
import { findThread, threadOf } from "../../session/threads/tree.ts";
import type { TracedTurn, TracedTurns } from "../../session/trace/lineage.ts";
import { Tracer } from "../../session/trace/tracer.ts";
import { turnsAfter } from "../../session/trace/turns.ts";
import { type Description, type LastStep, ofCall, ofRequest, ofTurn, ofWait } from "./conventions.ts";

/** A span that has ended: a turn itself if `id` is that turn's, and otherwise a part of it. */
export interface EndedSpan {
  readonly id: string;
  readonly turn: TracedTurn;
  readonly thread: string;
  readonly eventId: string;
  readonly startedAt: number;
  readonly endedAt: number;
  readonly description: Description;
}

/** Reads one session's entries as spans: those of its `Tracer`, and around them one for each turn. */
export class SpanReader {
  readonly #tracer: Tracer;
  /** Those that have no result yet. */
  readonly #calls = new Map<string, ToolCall>();
  /** By thread, while its turn lasts. */
  readonly #last = new Map<string, LastStep>();

  /** `lastAt` is the time of the entry before the first that it takes. */
  constructor(lastAt: number) {
    this.#tracer = new Tracer(lastAt);
  }

  /** For an entry whose spans another has exported. */
  pass(entry: Entry): void {
    this.#parts(entry);
  }

  /** The spans that these entries end. They follow the state `before`. */
  *read(before: SessionState, entries: readonly Entry[]): Generator<EndedSpan> {
    let { turns } = before;
    for (const entry of entries) {
      const after = turnsAfter(turns, entry);
      for (const { span, description } of this.#parts(entry)) {
        const { id, thread_id: thread, event_id: eventId } = span;
        const turn = turns[thread]?.turn;
        const startedAt = Date.parse(span.started_at);
        if (turn)
          yield { id, turn, thread, eventId, startedAt, endedAt: startedAt + (span.duration_ms ?? 0), description };
      }
      for (const [thread, turn] of endedBetween(turns, after)) {
        const state = threadOf(before, findThread(before, thread)?.thread);
        const description = ofTurn(turn, state, entry, this.#last.get(thread));
        this.#last.delete(thread);
        yield { id: turn.id, turn, thread, eventId: entry.id, startedAt: turn.at, endedAt: entry.at, description };
      }
      turns = after;
    }
  }

  #parts(entry: Entry): { span: Span; description: Description }[] {
    const { fact, thread } = entry;
    if (fact.type === "model.requested") this.#last.set(thread, { endpoint: fact.endpoint });
    if (isReply(fact)) {
      this.#last.set(thread, { ...this.#last.get(thread), parts: fact.parts });
      for (const part of fact.parts) if (part.type === "tool_call") this.#calls.set(part.id, part);
    }
    return this.#tracer.take(entry).flatMap((span) => {
      const description = this.#describe(span, entry);
      return description ? { span, description } : [];
    });
  }

  #describe(span: Span, { fact }: Entry): Description | undefined {
    switch (span.type) {
      case "model":
        return ofRequest(span, fact.type === "model.replied" ? fact.parts : []);
      case "tool": {
        // An attempt that found its hand gone never began, and is no failure. The wait that follows tells of it.
        if (fact.type === "tool.deferred" && fact.cause === "placement") return undefined;
        const call = this.#calls.get(span.call_id);
        if (span.outcome !== "retried") this.#calls.delete(span.call_id);
        const isAnswer = fact.type === "user.custom_tool_result" || fact.type === "user.tool_result";
        return ofCall(span, call, fact.type === "tool.finished" ? fact.result : isAnswer ? fact : undefined);
      }
      case "wait":
        return ofWait(span);
      case "moment":
        return undefined;
    }
  }
}

function endedBetween(before: TracedTurns, after: TracedTurns): [thread: string, TracedTurn][] {
  if (before === after) return [];
  return Object.entries(before).flatMap(([thread, { turn }]) =>
    turn?.isOpen && !after[thread]?.turn?.isOpen ? [[thread, turn]] : [],
  );
}
