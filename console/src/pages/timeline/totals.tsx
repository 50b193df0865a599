import type { ModelSpan } from "drover/client";
import { memo } from "react";
import { count, dollars, duration } from "../../parts/format.ts";
import type { Step } from "./steps.ts";
import { lengthOf, type Times } from "./time.ts";
import classes from "./timeline.module.css";

export function promptTokens({ tokens }: ModelSpan): number {
  return tokens.input_tokens + tokens.cache_read_input_tokens + tokens.cache_creation_input_tokens;
}

/** What a rewind has undone was spent all the same, and counts. */
export const Totals = memo(({ steps, times }: { steps: readonly Step[]; times: Times }) => {
  const requests = steps.flatMap(({ span }) => (span.type === "model" ? span : []));
  const sum = (of: (span: ModelSpan) => number) => requests.reduce((total, span) => total + of(span), 0);
  const [sent, cached] = [sum(promptTokens), sum(({ tokens }) => tokens.cache_read_input_tokens)];
  const totals = [
    { label: "Model", tone: "model", value: duration(lengthOf(times.model)) },
    { label: "Tools", tone: "tool", value: duration(lengthOf(times.tool)) },
    { label: "Waiting", tone: "wait", value: duration(lengthOf(times.wait)) },
    { label: "Tokens in / out", value: `${count(sent)} / ${count(sum(({ tokens }) => tokens.output_tokens))}` },
    { label: "Cache hits", value: sent > 0 ? `${Math.round((100 * cached) / sent)}%` : "–" },
    { label: "Cost", value: dollars(requests.some(({ cost }) => cost === null) ? null : sum(({ cost }) => cost ?? 0)) },
  ];
  return (
    <dl className={classes.totals} aria-label="Totals">
      {totals.map(({ label, tone, value }) => (
        <div key={label}>
          <dt>
            {tone && <span className={classes.swatch} data-tone={tone} />}
            {label}
          </dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
});
