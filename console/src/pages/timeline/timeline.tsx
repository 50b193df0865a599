import { ActionIcon, Box, Group, Slider, Text, Tooltip } from "@mantine/core";
import { useDebouncedCallback, useDebouncedValue } from "@mantine/hooks";
import type { Session } from "drover/client";
import {
  ChartGantt,
  ChevronLast,
  ChevronLeft,
  ChevronRight,
  type LucideIcon,
  Maximize2,
  ZoomIn,
  ZoomOut,
} from "lucide-react";
import { useMemo, useState } from "react";
import { useSearchParams } from "react-router";
import { useGet } from "../../api/queries.ts";
import { Empty, Failure, Loaded } from "../../parts/states.tsx";
import { useThreads } from "../threads/threads.ts";
import { Inspector } from "./inspector.tsx";
import { Lanes } from "./lanes.tsx";
import { StepList } from "./step-list.tsx";
import { type Step, stepNamed, stepsOf, titleOf } from "./steps.ts";
import { Axis, timesOf } from "./time.ts";
import classes from "./timeline.module.css";
import { Totals } from "./totals.tsx";
import { useTrace } from "./trace.ts";
import { useZoom } from "./zoom.ts";

/** How long the slider rests before its step is fetched, and put in the address. */
const settleMs = 120;

export default function Timeline({ session }: { session: Session }) {
  const trace = useTrace(session.id, session.status === "running");
  const steps = useMemo(() => (trace.data ? stepsOf(trace.data) : []), [trace.data]);
  const last = steps.at(-1);
  return (
    <Box className={classes.timeline} p={last ? 0 : "md"}>
      <Loaded query={trace}>
        {() =>
          last ? (
            <Steps key={session.id} session={session} steps={steps} last={last} />
          ) : (
            <Empty
              icon={ChartGantt}
              title="No steps yet"
              about="Once this session has a message, each request, call and wait shows here."
            />
          )
        }
      </Loaded>
    </Box>
  );
}

/** The step that `?at=` names. With none, the timeline follows the last. */
function useChosen(session: string, steps: readonly Step[]) {
  const [params, setParams] = useSearchParams();
  const [moved, setMoved] = useState<string | null>();
  if (moved === params.get("at")) setMoved(undefined);
  const at = moved === undefined ? params.get("at") : moved;
  const remember = useDebouncedCallback(
    (id: string | null) => setParams(id ? { at: id } : {}, { replace: true }),
    settleMs,
  );

  const named = at ? stepNamed(steps, at) : undefined;
  // An event that ends no span, such as a change of status, belongs to the request before it.
  const isOther = !!at && !named;
  const request = { params: { session }, query: { at: at ?? undefined } };
  const { data, error } = useGet("/drover/v1/sessions/:session/context", request, { enabled: isOther });
  return {
    chosen: isOther && data ? stepNamed(steps, data.request_id) : named,
    error: isOther ? error : null,
    choose: (id: string | null) => {
      setMoved(id);
      remember(id);
    },
  };
}

function Steps({ session, steps, last }: { session: Session; steps: readonly Step[]; last: Step }) {
  const times = useMemo(() => timesOf(steps), [steps]);
  const axis = useMemo(() => new Axis(steps, times), [steps, times]);
  const zoom = useZoom(axis.length);
  const { chosen, error, choose } = useChosen(session.id, steps);
  const threadNames = new Map(useThreads(session).data?.map(({ id, drover }) => [id, drover.name]));
  const current = chosen ?? last;
  const [settledId] = useDebouncedValue(current.span.id, settleMs);
  const inspected = (chosen && steps.find(({ span }) => span.id === settledId)) ?? current;

  function move(index: number) {
    const step = steps[Math.max(index, 0)] ?? last;
    choose(step.span.id);
    zoom.reveal(axis.placeOf(step.end));
  }

  function follow() {
    choose(null);
    zoom.reveal(axis.length);
  }

  const scale = (factor: number) => () => zoom.scale(factor, axis.placeOf((current.start + current.end) / 2));
  return (
    <>
      {error && <Failure title="This link leads to no step" error={error} />}
      <div className={classes.top}>
        <Totals steps={steps} times={times} />
        <Group gap={2} wrap="nowrap">
          <Action icon={ZoomIn} label="Zoom in" onClick={scale(0.5)} />
          <Action icon={ZoomOut} label="Zoom out" disabled={zoom.isWhole} onClick={scale(2)} />
          <Action icon={Maximize2} label="Show all" disabled={zoom.isWhole} onClick={() => zoom.reset()} />
        </Group>
      </div>
      <Lanes steps={steps} axis={axis} zoom={zoom} current={current} onMove={move} />
      <Group className={classes.slider} gap={2} wrap="nowrap">
        <Action icon={ChevronLeft} label="Previous step" onClick={() => move(current.index - 1)} />
        <Action icon={ChevronRight} label="Next step" onClick={() => move(current.index + 1)} />
        <Slider
          flex={1}
          mx="xs"
          size="sm"
          thumbSize={16}
          min={1}
          max={Math.max(steps.length, 2)}
          value={current.index + 1}
          onChange={(value) => move(value - 1)}
          label={null}
          thumbLabel="Step"
          thumbValueText={`${current.index + 1} of ${steps.length}: ${titleOf(current.span)}`}
        />
        <Text size="xs" c="dimmed" ta="right" miw={`${2 * `${steps.length}`.length + 3}ch`} mr={4}>
          {current.index + 1} / {steps.length}
        </Text>
        <Action icon={ChevronLast} label="Follow the latest step" disabled={!chosen && !error} onClick={follow} />
      </Group>
      <div className={classes.panes}>
        <StepList steps={steps} threadNames={threadNames} current={current} onMove={move} />
        <Inspector session={session} steps={steps} step={inspected} onRewound={follow} />
      </div>
    </>
  );
}

function Action({
  icon: Icon,
  label,
  ...button
}: {
  icon: LucideIcon;
  label: string;
  disabled?: boolean;
  onClick: () => void;
}) {
  return (
    <Tooltip label={label}>
      <ActionIcon
        variant="subtle"
        color="gray"
        bg={button.disabled ? "none" : undefined}
        aria-label={label}
        {...button}
      >
        <Icon size={16} />
      </ActionIcon>
    </Tooltip>
  );
}
