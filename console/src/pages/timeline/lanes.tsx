import { useElementSize } from "@mantine/hooks";
import { memo, type PointerEvent, useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { duration } from "../../parts/format.ts";
import { type Bar, extentOf, isIn, type Layout, layOut, pathsOf, sizes } from "./bars.ts";
import { type Step, titleOf } from "./steps.ts";
import type { Axis, Stretch } from "./time.ts";
import classes from "./timeline.module.css";
import type { Zoom } from "./zoom.ts";

const tickPixels = 150;
/** How far a pointer may be from a bar that it means, or move in a click. */
const slackPixels = 5;

const clock = (digits?: 3) =>
  new Intl.DateTimeFormat("en-GB", {
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    fractionalSecondDigits: digits,
  });
const clocks = { coarse: clock(), fine: clock(3) };

interface DrawingProps {
  readonly layout: Layout;
  readonly axis: Axis;
  readonly view: Stretch;
  readonly width: number;
}

/** All that does not change as the slider or the pointer moves. */
const Drawing = memo(({ layout: { bars, lanes, height }, axis, view, width }: DrawingProps) => {
  const visible = bars.filter((bar) => isIn(bar, view));
  const perPixel = (view.end - view.start) / width;
  const format = perPixel * tickPixels < 2000 ? clocks.fine : clocks.coarse;
  const ticks = Array.from({ length: Math.round(width / tickPixels) }, (_, at) => at * tickPixels);
  const lulls = axis.lulls.filter((lull) => isIn(lull, view) && lull.end - lull.start > 3 * perPixel);
  return (
    <>
      {lulls.map((lull) => {
        const box = extentOf(lull, view, width);
        return (
          <svg key={lull.start} {...box} y={sizes.ruler} role="presentation">
            <rect width="100%" height={height} className={classes.lull} />
            {box.width >= sizes.labelMin && (
              <text x="50%" y={15} textAnchor="middle">
                {duration(lull.ms)}
              </text>
            )}
          </svg>
        );
      })}
      <path
        className={classes.rule}
        d={[...lanes.map(({ y }) => `M0 ${y + 0.5}H${width}`), ...ticks.map((x) => `M${x + 0.5} 0V${height}`)].join("")}
      />
      {ticks.map((x) => (
        <text key={x} x={x + 5} y={14}>
          {format.format(axis.timeAt(view.start + x * perPixel))}
        </text>
      ))}
      {pathsOf(visible, view, width).map(([tone, path]) => (
        <path key={tone} d={path} data-tone={tone} />
      ))}
      {visible
        .filter(({ start, end }) => end - start >= sizes.labelMin * perPixel)
        .map((bar) => (
          <svg key={bar.step.span.id} {...extentOf(bar, view, width)} y={bar.y} role="presentation">
            <text x={5} y={12.5} className={classes.barLabel}>
              {bar.step.span.type !== "model" && titleOf(bar.step.span)} {bar.step.span.subject}
            </text>
          </svg>
        ))}
    </>
  );
});

interface LanesProps {
  readonly steps: readonly Step[];
  readonly axis: Axis;
  readonly zoom: Zoom;
  readonly current: Step;
  readonly onMove: (index: number) => void;
}

/** The wheel zooms, a drag pans, and a click moves to a step. The slider and its buttons do the same by keyboard. */
export function Lanes({ steps, axis, zoom, current, onMove }: LanesProps) {
  const { ref, width } = useElementSize<HTMLDivElement>();
  const plot = useRef<SVGSVGElement>(null);
  const layout = useMemo(() => layOut(steps, axis), [steps, axis]);
  const [hovered, setHovered] = useState<number>();
  const drag = useRef<{ x: number; hasMoved: boolean }>(null);
  const { view } = zoom;

  const turned = useEffectEvent((event: WheelEvent, box: DOMRect) => {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) zoom.pan(event.deltaX / width);
    else
      zoom.scale(
        2 ** (event.deltaY / 300),
        view.start + ((event.clientX - box.left) / width) * (view.end - view.start),
      );
  });
  useEffect(() => {
    const svg = plot.current;
    // React's own listener is passive, and could not keep the page from scrolling.
    const listener = (event: WheelEvent) => svg && turned(event, svg.getBoundingClientRect());
    svg?.addEventListener("wheel", listener, { passive: false });
    return () => svg?.removeEventListener("wheel", listener);
  }, []);

  function stepUnder({ clientX, clientY, currentTarget }: PointerEvent): number | undefined {
    const { left, top } = currentTarget.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top];
    let nearest: { index?: number; distance: number } = { distance: slackPixels };
    for (const bar of layout.bars) {
      if (y < bar.y - 3 || y > bar.y + sizes.bar + 2 || !isIn(bar, view)) continue;
      const box = extentOf(bar, view, width);
      const distance = Math.max(box.x - x, x - box.x - box.width, 0);
      if (distance <= nearest.distance) nearest = { index: bar.step.index, distance };
    }
    return nearest.index;
  }

  function pressed(event: PointerEvent) {
    if (event.button !== 0) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    drag.current = { x: event.clientX, hasMoved: false };
  }

  function moved(event: PointerEvent) {
    if (!drag.current) return setHovered(stepUnder(event));
    const distance = drag.current.x - event.clientX;
    if (!drag.current.hasMoved && Math.abs(distance) < slackPixels) return;
    drag.current = { x: event.clientX, hasMoved: true };
    zoom.pan(distance / width);
  }

  function released(event: PointerEvent) {
    const index = drag.current?.hasMoved === false ? stepUnder(event) : undefined;
    if (index !== undefined) onMove(index);
  }

  const shown = (bar: Bar | undefined) =>
    bar && width > 0 && isIn(bar, view) ? { ...bar, box: extentOf(bar, view, width) } : undefined;
  const [marked, tip] = [shown(layout.bars[current.index]), shown(layout.bars[hovered ?? -1])];
  return (
    <div className={classes.lanes}>
      <div className={classes.laneNames} aria-hidden>
        {layout.lanes.map(({ name, y }) => (
          <span key={name} style={{ top: y }}>
            {name}
          </span>
        ))}
      </div>
      <div ref={ref} className={classes.plot}>
        <svg
          ref={plot}
          role="img"
          aria-label="The steps over time"
          height={layout.height}
          style={{ cursor: tip ? "pointer" : zoom.isWhole ? undefined : "grab" }}
          onPointerDown={pressed}
          onPointerMove={moved}
          onPointerUp={released}
          onLostPointerCapture={() => (drag.current = null)}
          onPointerLeave={() => setHovered(undefined)}
        >
          {width > 0 && <Drawing layout={layout} axis={axis} view={view} width={width} />}
          {marked && (
            <g className={classes.current}>
              <path d={`M${marked.box.x + marked.box.width} 0V${layout.height}`} />
              <rect {...marked.box} y={marked.y} height={sizes.bar} />
            </g>
          )}
        </svg>
        {tip && (
          <div
            className={classes.tip}
            style={{
              top: tip.y + sizes.row,
              ...(tip.box.x < width / 2 ? { left: tip.box.x } : { right: width - tip.box.x - tip.box.width }),
            }}
          >
            <b>{titleOf(tip.step.span)}</b>{" "}
            {tip.step.span.type !== "moment" && `${duration(tip.step.end - tip.step.start)} · `}
            {tip.step.span.subject}
          </div>
        )}
      </div>
    </div>
  );
}
