import type { Span } from "drover/client";
import { type Step, type Tone, toneOf } from "./steps.ts";
import type { Axis, Stretch } from "./time.ts";

/** Where steps lie in the lanes. */

export const sizes = { ruler: 20, row: 22, bar: 17, barMin: 2, labelMin: 44 };

const laneNames = { moment: "Events", model: "Model", tool: "Tools", wait: "Waiting" } as const;
/** More spans than this at one time are drawn over each other. */
const rowsMax = 3;

export interface Bar extends Stretch {
  readonly step: Step;
  readonly y: number;
}

export interface Layout {
  /** By the index of their steps. */
  readonly bars: readonly Bar[];
  readonly lanes: readonly { readonly name: string; readonly y: number }[];
  readonly height: number;
}

export function layOut(steps: readonly Step[], axis: Axis): Layout {
  const byType = Object.groupBy(steps, ({ span }) => span.type);
  const bars = Array.from<Bar>({ length: steps.length });
  let top = sizes.ruler;
  const lanes = Object.entries(laneNames).map(([type, name]) => {
    const rowEnds = [0];
    for (const step of byType[type as Span["type"]]?.toSorted((a, b) => a.start - b.start) ?? []) {
      const free = rowEnds.findIndex((end) => end <= step.start);
      const row = free < 0 ? Math.min(rowEnds.length, rowsMax - 1) : free;
      rowEnds[row] = Math.max(rowEnds[row] ?? 0, step.end);
      bars[step.index] = {
        step,
        start: axis.placeOf(step.start),
        end: axis.placeOf(step.end),
        y: top + row * sizes.row + 3,
      };
    }
    const lane = { name, y: top };
    top += rowEnds.length * sizes.row;
    return lane;
  });
  return { bars, lanes, height: top + 1 };
}

/** In pixels. Nothing is too short to see, and nothing lies outside, however far the view is zoomed. */
export function extentOf({ start, end }: Stretch, view: Stretch, width: number): { x: number; width: number } {
  const pixel = (place: number) => ((place - view.start) / (view.end - view.start)) * width;
  const x = Math.round(Math.min(Math.max(pixel(start), 0), width - sizes.barMin));
  return { x, width: Math.max(Math.round(Math.min(pixel(end), width)) - x - 1, sizes.barMin) };
}

export const isIn = ({ start, end }: Stretch, view: Stretch) => end >= view.start && start <= view.end;

/** One path for each tone, with one box for all that would cover the same pixels. Failures are drawn last. */
export function pathsOf(bars: readonly Bar[], view: Stretch, width: number): [Tone, string][] {
  const tones: Tone[] = ["undone", "moment", "model", "tool", "wait", "failed"];
  const byTone = Map.groupBy(bars, ({ step }) => toneOf(step));
  return tones.map((tone) => {
    const boxes = byTone.get(tone)?.map((bar) => {
      const box = extentOf(bar, view, width);
      return `M${box.x} ${bar.y}h${box.width}v${sizes.bar}h-${box.width}z`;
    });
    return [tone, [...new Set(boxes)].join("")];
  });
}
