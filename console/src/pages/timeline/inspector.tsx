import { Badge, Button, Group, Tabs, Title, Tooltip } from "@mantine/core";
import type { Session } from "drover/client";
import { GitFork, History } from "lucide-react";
import { memo } from "react";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { confirm } from "../../parts/confirm.ts";
import { Context } from "./context.tsx";
import { Details } from "./details.tsx";
import { StepFiles } from "./step-files.tsx";
import { type Step, titleOf } from "./steps.ts";
import classes from "./timeline.module.css";

export interface AtStep {
  readonly session: Session;
  readonly steps: readonly Step[];
  readonly step: Step;
}

const panels = { Details, Context, Workspace: StepFiles };

/** These are costly to draw, and the slider moves far more often than their step changes. */
const Panel = memo(({ name, ...at }: AtStep & { name: keyof typeof panels }) => {
  const Content = panels[name];
  return <Content {...at} />;
});

export function Inspector({ onRewound, ...at }: AtStep & { onRewound: () => void }) {
  const { step } = at;
  const names = Object.keys(panels) as (keyof typeof panels)[];
  return (
    <Tabs
      component="section"
      aria-label="The step"
      defaultValue="Details"
      keepMounted={false}
      className={classes.inspector}
    >
      <Group justify="space-between" gap="xs" px="md" pt="xs">
        <Group gap="xs" miw={0}>
          <Title order={2} fz="md" style={{ overflowWrap: "anywhere" }}>
            Step {step.index + 1}: {titleOf(step.span)}
          </Title>
          {step.span.ended_at === null && <Badge color="blue">Under way</Badge>}
          {step.isUndone && <Badge color="gray">Undone by a rewind</Badge>}
        </Group>
        {useMay("sessions:write") && <GoingBack {...at} onRewound={onRewound} />}
      </Group>
      <Tabs.List px={4} mt={2} aria-label="Views of the step">
        {names.map((name) => (
          <Tabs.Tab key={name} value={name} py={7}>
            {name}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {names.map((name) => (
        <Tabs.Panel key={name} value={name} tabIndex={0} className={classes.panel}>
          <Panel name={name} {...at} />
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}

function GoingBack({ session, step, onRewound }: AtStep & { onRewound: () => void }) {
  const navigate = useNavigate();
  const at = (event_id: string) => ({ params: { session: session.id }, body: { event_id } });
  const fork = useChange((id: string) => drover.post("/drover/v1/sessions/:session/fork", at(id)), {
    done: "This is the fork. Send it a message to go on.",
    onDone: ({ id }) => void navigate(`/sessions/${id}`),
  });
  const rewind = useChange((id: string) => drover.post("/drover/v1/sessions/:session/rewind", at(id)), {
    done: "The session has gone back.",
    onDone: onRewound,
  });
  const { event_id } = step.span;
  const isIdle = session.status === "idle";
  const question = {
    title: `Rewind to step ${step.index + 1}?`,
    about:
      "The conversation and the files go back to how they were after this step, and running processes end. Later steps stay on the timeline. Spend, memory and whatever was sent outside are not undone.",
    verb: "Rewind",
  };
  return (
    <Group gap="xs">
      <Tooltip label="Start a new session with this step's conversation and files">
        <Button
          size="xs"
          variant="default"
          leftSection={<GitFork size={14} />}
          loading={fork.isPending}
          onClick={() => fork.mutate(event_id)}
        >
          Fork from here
        </Button>
      </Tooltip>
      {session.status !== "terminated" && (
        <Tooltip label={isIdle ? "Take this session back to this step" : "Interrupt the session first"}>
          <Button
            size="xs"
            variant="default"
            leftSection={<History size={14} />}
            loading={rewind.isPending}
            disabled={!isIdle}
            onClick={() => confirm(question, () => rewind.mutate(event_id))}
          >
            Rewind to here
          </Button>
        </Tooltip>
      )}
    </Group>
  );
}
