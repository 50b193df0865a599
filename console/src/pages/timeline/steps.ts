import type { MomentSpan, Span, WaitSpan } from "drover/client";
import type { KnownTrace } from "./trace.ts";

/** A place that the slider can stand at. Steps are in the order of the log, and those under way come last. */
export interface Step<Kind extends Span = Span> {
  readonly span: Kind;
  readonly index: number;
  readonly start: number;
  readonly end: number;
  /** A rewind has taken it out of the conversation. */
  readonly isUndone: boolean;
}

/** The spans that were part of the conversation at `index`, from there backwards. */
function* lineBack<Item>(items: readonly Item[], index: number, spanOf: (item: Item) => Span): Generator<Item> {
  for (let at = index, through = Infinity; at >= 0; at--) {
    const item = items[at];
    if (!item || spanOf(item).seq > through) continue;
    yield item;
    const span = spanOf(item);
    if (span.type === "moment") through = span.to_seq ?? through;
  }
}

export function stepsOf({ ended, open, now }: KnownTrace): Step[] {
  const spans = [...ended, ...open];
  const kept = new Set(lineBack(spans, spans.length - 1, (span) => span));
  return spans.map((span, index) => {
    const start = Date.parse(span.started_at);
    return {
      span,
      index,
      start,
      end: start + (span.duration_ms ?? Math.max(now - start, 0)),
      isUndone: !kept.has(span),
    };
  });
}

/** The last request of a step's thread at or before it, in the conversation as it was then. */
export function requestAt(steps: readonly Step[], { index, span: { thread_id } }: Step): Step | undefined {
  return lineBack(steps, index, ({ span }) => span).find(
    ({ span }) => span.type === "model" && span.thread_id === thread_id,
  );
}

/** The same for the request before a request, leaving out summaries. */
export function requestBefore(steps: readonly Step[], { index, span: { thread_id } }: Step): Step | undefined {
  return lineBack(steps, index - 1, ({ span }) => span).find(
    ({ span }) => span.type === "model" && span.thread_id === thread_id && span.purpose === "step",
  );
}

/** The step that an event ended. The events of one log entry, a reply's calls among them, differ only in their last two characters. */
export function stepEndedBy(steps: readonly Step[], eventId: string): Step | undefined {
  const entry = `${eventId.slice(0, -2)}00`;
  return steps.findLast(({ span }) => span.event_id === entry && span.ended_at !== null);
}

/** The step of a span's id, a call's or an event's. */
export function stepNamed(steps: readonly Step[], id: string): Step | undefined {
  return (
    steps.find(({ span }) => span.id === id) ??
    steps.find(({ span }) => "call_id" in span && span.call_id === id) ??
    stepEndedBy(steps, id)
  );
}

const waits: Record<WaitSpan["cause"], string> = {
  approval: "Wait for approval",
  client: "Wait for the client",
  retry: "Wait to retry",
  spacing: "Wait for spacing",
  threads: "Wait for threads",
  pause: "Paused",
  budget: "Budget reached",
  placement: "Wait for a hand",
  outage: "Server down",
};

const moments: Record<MomentSpan["cause"], string> = {
  message: "Message",
  mail: "Mail",
  harness: "Harness",
  interrupt: "Interrupt",
  compaction: "Compaction",
  files: "Files",
  failure: "Turn failed",
  fork: "Forked from",
  rewind: "Rewound to",
};

export function titleOf(span: Span): string {
  if (span.type === "model") return span.purpose === "summary" ? "Summary" : "Model";
  if (span.type === "tool") return span.name;
  return span.type === "wait" ? waits[span.cause] : moments[span.cause];
}

export function hasFailed(span: Span): boolean {
  if (span.type === "moment") return span.cause === "failure";
  return span.type !== "wait" && ["failed", "refused", "error", "denied", "retried"].includes(span.outcome ?? "");
}

/** What colours a step. */
export type Tone = Span["type"] | "failed" | "undone";

export const toneOf = ({ span, isUndone }: Step): Tone =>
  isUndone ? "undone" : hasFailed(span) ? "failed" : span.type;
