import { Accordion, Alert, Group, Stack, Text } from "@mantine/core";
import type { Session, WorkflowRun, WorkflowStep } from "drover/client";
import { Workflow } from "lucide-react";
import { useState } from "react";
import { useList } from "../../api/queries.ts";
import { Clamped } from "../../parts/clamped.tsx";
import { Named } from "../../parts/facts.tsx";
import { Folded } from "../../parts/folded.tsx";
import { Labelled } from "../../parts/labelled.tsx";
import { type Column, Rows, ShowMore } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { ThreadLink } from "../threads/link.tsx";

/** A run's last steps are shown, and earlier ones on request. */
const stepsShown = 100;

function standingOf({ status, result }: WorkflowRun) {
  if (result) return result.type === "error" ? "failed" : result.type;
  return status === "idle" ? "waiting" : "running";
}

export function Runs({ session }: { session: Session }) {
  const request = { params: { session: session.id } };
  const query = useList("/drover/v1/sessions/:session/workflow_runs", request, { live: !session.archived_at });
  // Until another is chosen, the newest is open.
  const [chosen, choose] = useState<string | null>();
  return (
    <Section title="Workflow runs">
      <Loaded query={query}>
        {(runs) => {
          const open = chosen === undefined ? runs[0]?.id : chosen;
          if (runs.length === 0)
            return <Empty icon={Workflow} title="No runs yet" about="Each run shows here with its phases and steps." />;
          return (
            <Accordion variant="separated" order={3} value={open} onChange={choose}>
              {runs.map((run) => (
                <Accordion.Item key={run.id} value={run.id}>
                  <Accordion.Control>
                    <Group gap="sm">
                      <Text fw={600} size="sm">
                        <bdi>{run.name}</bdi>
                      </Text>
                      <Standing is={standingOf(run)} />
                      <Text size="xs" c="dimmed">
                        <Time at={run.created_at} />
                      </Text>
                    </Group>
                  </Accordion.Control>
                  <Accordion.Panel>{run.id === open && <Run session={session.id} run={run} />}</Accordion.Panel>
                </Accordion.Item>
              ))}
            </Accordion>
          );
        }}
      </Loaded>
      <ShowMore pages={query} />
    </Section>
  );
}

function Run({ session, run }: { session: string; run: WorkflowRun }) {
  const { phases, steps, failure, result, output } = run;
  const [shown, setShown] = useState(stepsShown);
  const columns: Column<WorkflowStep>[] = [
    {
      title: "Step",
      cell: ({ name, phase, line }) => <Named name={name} about={[phase, `line ${line}`].filter(Boolean).join(", ")} />,
    },
    { title: "Status", cell: (step) => <StepStatus session={session} step={step} /> },
    { title: "Input", from: "sm", cell: ({ input }) => <Clamped text={input} isCode /> },
    { title: "Result", from: "md", cell: (step) => <Clamped text={step.result ?? step.reason} isCode /> },
  ];
  return (
    <Stack gap="md">
      {run.description && <Text size="sm">{run.description}</Text>}
      {result?.type === "error" && (
        <Alert color="red">
          {failure ? `Line ${failure.line}, column ${failure.column}: ${failure.message}` : result.error.message}
        </Alert>
      )}
      {phases.length > 0 && (
        <Group component="ol" aria-label="Phases" gap="lg" m={0} p={0}>
          {phases.map(({ id, name, status }) => (
            <Group component="li" key={id} gap={6}>
              <Text size="sm">{name}</Text>
              <Standing is={status} />
            </Group>
          ))}
        </Group>
      )}
      <ShowMore pages={{ hasNextPage: steps.length > shown, fetchNextPage: () => setShown(shown + stepsShown) }} />
      {steps.length > 0 && <Rows label="Steps" items={steps.slice(-shown)} columns={columns} keyOf={({ id }) => id} />}
      {output != null && (
        <Labelled label="Result">
          <Folded text={typeof output === "string" ? output : JSON.stringify(output, null, 2)} />
        </Labelled>
      )}
      <Labelled label="Plan">
        <Folded text={run.source} />
      </Labelled>
    </Stack>
  );
}

function StepStatus({
  session,
  step: { status, until, ended_at, thread_id },
}: {
  session: string;
  step: WorkflowStep;
}) {
  return (
    <Stack gap={2} align="flex-start" fz="xs">
      <Standing is={status} />
      {until && !ended_at && (
        <span>
          until <Time at={until} exactly />
        </span>
      )}
      {thread_id && <ThreadLink session={session} thread={thread_id} />}
    </Stack>
  );
}
