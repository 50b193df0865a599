import type { Entry } from "../../protocol/entries.ts";
import type { MomentSpan, Span } from "../../protocol/trace.ts";
import { audienceOf, endedBy } from "../threads/audience.ts";
import { begun, byOf, endedAt, momentOf } from "./spans.ts";
import { ThreadTracer } from "./thread.ts";

/**
 * The view of a log as spans. It reads nothing but the entries that it is given, and can begin wherever an earlier one
 * `isAtRest`, so following a session costs one step's entries, however long the log is.
 */
export class Tracer {
  #lastAt: number;
  /** Only those that are not at rest. */
  readonly #threads = new Map<string, ThreadTracer>();

  /** `lastAt` is the time of the entry before the first that it takes. */
  constructor(lastAt = 0) {
    this.#lastAt = lastAt;
  }

  get isAtRest(): boolean {
    return this.#threads.size === 0;
  }

  get open(): Span[] {
    return [...this.#threads.values()].flatMap(({ open }) => open).sort((a, b) => a.seq - b.seq);
  }

  /** The spans that the next entry ends. */
  take(entry: Entry): Span[] {
    const busy = [...this.#threads.keys()];
    const gone = endedBy(entry, busy);
    const ended = [...new Set([...gone, ...audienceOf(entry, busy)])].flatMap((id) => {
      const thread = this.#threads.get(id) ?? new ThreadTracer();
      const own = { ...entry, thread: id };
      const spans = thread.take(own, this.#lastAt);
      if (gone.includes(id)) spans.push(...thread.cutShort(own));
      if (thread.isAtRest) this.#threads.delete(id);
      else this.#threads.set(id, thread);
      return spans;
    });
    if (!isOfRecovery(entry)) this.#lastAt = entry.at;
    const moment = momentOf(entry);
    if (!moment) return ended;
    const span = { ...begun(entry), type: "moment", to_seq: null, ...moment } as const;
    return [...ended, endedAt<MomentSpan>({ span }, entry, byOf(entry))];
  }
}

/** Threads recover one after another, and for each the outage began at the same time. */
function isOfRecovery({ fact }: Entry): boolean {
  if (fact.type === "thread.rescheduled") return !fact.error;
  return (fact.type === "model.failed" && fact.error.kind === "lost") || fact.type === "tool.deferred";
}
