import { label } from "../host/escape.ts";
import type { ModelSpan, Span, ToolSpan } from "../protocol/trace.ts";
import { clock, dollars, duration, grouped } from "./format.ts";
import type { Style } from "./terminal.ts";

/** A trace as lines, and its sums. */

export function lineOf(span: Span): [line: string, style: Style | undefined] {
  const took = span.type === "moment" ? "" : span.duration_ms === null ? "…" : duration(span.duration_ms);
  const by = span.by ? ` by ${span.by.key_name ?? span.by.key_id}` : "";
  const line = `${clock(span.started_at)} ${took.padStart(8)}  ${(span.type === "moment" ? "---" : span.type).padEnd(5)} ${label(describe(span) + by)}`;
  return [line, hasFailed(span) ? "red" : styles[span.type]];
}

const styles: Partial<Record<Span["type"], Style>> = { tool: "cyan", wait: "yellow", moment: "bold" };

function describe(span: Span): string {
  if (span.type === "model") return `${span.endpoint} = ${outcomeOf(span)}`;
  if (span.type === "tool") return `${span.name}(${span.subject}) = ${outcomeOf(span)}`;
  return span.subject ? `${span.cause}(${span.subject})` : span.cause;
}

function outcomeOf(span: ModelSpan | ToolSpan): string {
  if (span.outcome === null) return "?";
  const remarks = (span.type === "model" ? modelRemarks(span) : toolRemarks(span)).filter(Boolean);
  return remarks.length > 0 ? `${span.outcome} (${remarks.join(", ")})` : span.outcome;
}

function modelRemarks(span: ModelSpan) {
  if (span.error) return [span.error.kind, JSON.stringify(span.error.message)];
  const { tokens, cost, purpose } = span;
  const cached = tokens.cache_read_input_tokens;
  return [
    purpose === "summary" && "summary",
    `${grouped(inputOf(span))} in`,
    cached > 0 && `${grouped(cached)} cached`,
    `${grouped(tokens.output_tokens)} out`,
    cost !== null && dollars(cost),
  ];
}

function toolRemarks({ permission, rule, error, hosts }: ToolSpan) {
  return [permission !== "allow" && `rule ${rule}`, error && JSON.stringify(error), ...hosts.map(({ host }) => host)];
}

const inputOf = ({ tokens }: ModelSpan) =>
  tokens.input_tokens + tokens.cache_read_input_tokens + tokens.cache_creation_input_tokens;

function hasFailed(span: Span): boolean {
  return "outcome" in span && ["failed", "error", "denied"].includes(span.outcome ?? "");
}

export interface Sum {
  readonly type: Span["type"];
  readonly name: string;
  count: number;
  errors: number;
  duration_ms: number;
}

/** Kept as sums, so that following a long session takes no more memory than a short one. */
export class Summary {
  readonly #sums = new Map<string, Sum>();
  readonly #tokens = { input: 0, cached: 0, output: 0 };
  /** Null once a model with no known price has been used. */
  #cost: number | null = 0;

  add(span: Span): void {
    if (span.type === "moment") return;
    const { type } = span;
    const name = span.type === "model" ? span.endpoint : span.type === "tool" ? span.name : span.cause;
    const sum = this.#sums.get(`${type} ${name}`) ?? { type, name, count: 0, errors: 0, duration_ms: 0 };
    this.#sums.set(`${type} ${name}`, sum);
    sum.count += 1;
    sum.errors += Number(hasFailed(span));
    sum.duration_ms += span.duration_ms ?? 0;
    if (span.type !== "model") return;
    this.#tokens.input += inputOf(span);
    this.#tokens.cached += span.tokens.cache_read_input_tokens;
    this.#tokens.output += span.tokens.output_tokens;
    this.#cost = this.#cost === null || span.cost === null ? null : this.#cost + span.cost;
  }

  toJSON() {
    const sums = [...this.#sums.values()].sort((a, b) => b.duration_ms - a.duration_ms);
    return { type: "summary", sums, tokens: this.#tokens, cost: this.#cost } as const;
  }
}
