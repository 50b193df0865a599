import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { Virtuoso, type VirtuosoHandle } from "react-virtuoso";
import { duration } from "../../parts/format.ts";
import { Revealed } from "../../parts/revealed.tsx";
import { hasFailed, type Step, titleOf, toneOf } from "./steps.ts";
import classes from "./timeline.module.css";

const rowPixels = 30;
const moves: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

interface StepListProps {
  readonly steps: readonly Step[];
  /** By id. A session with one thread has none. */
  readonly threadNames: ReadonlyMap<string, string>;
  readonly current: Step;
  readonly onMove: (index: number) => void;
}

function endOf({ span }: Step): string {
  if (span.duration_ms === null) return "now";
  if (span.type === "moment") return "";
  return span.type !== "wait" && hasFailed(span) ? `${span.outcome}` : duration(span.duration_ms);
}

export function StepList({ steps, threadNames, current: { index }, onMove }: StepListProps) {
  const list = useRef<VirtuosoHandle>(null);
  const [first] = useState({ index, align: "center" } as const);
  useEffect(() => list.current?.scrollIntoView({ index }), [index]);

  function pressed(event: KeyboardEvent) {
    const move = moves[event.key];
    if (!move) return;
    event.preventDefault();
    onMove(index + move);
  }

  return (
    <div className={classes.list}>
      <Virtuoso
        ref={list}
        role="listbox"
        aria-label="Steps"
        aria-activedescendant={`step-${index}`}
        onKeyDown={pressed}
        data={steps}
        fixedItemHeight={rowPixels}
        initialTopMostItemIndex={first}
        itemContent={(_, step) => (
          <div
            id={`step-${step.index}`}
            role="option"
            aria-selected={step.index === index}
            aria-posinset={step.index + 1}
            aria-setsize={steps.length}
            data-undone={step.isUndone || undefined}
            className={classes.step}
            style={{ height: rowPixels }}
            onClick={() => onMove(step.index)}
          >
            <span className={classes.number}>{step.index + 1}</span>
            <span className={classes.swatch} data-tone={toneOf(step)} />
            <span className={classes.subject}>
              {threadNames.has(step.span.thread_id) && <bdi>{threadNames.get(step.span.thread_id)} · </bdi>}
              <b>{titleOf(step.span)}</b> <Revealed>{step.span.subject}</Revealed>
            </span>
            <span className={classes.took}>{endOf(step)}</span>
          </div>
        )}
      />
    </div>
  );
}
