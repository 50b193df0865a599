import { Alert, Group, Text } from "@mantine/core";
import type { Session, WorkStep } from "drover/client";
import { Route } from "lucide-react";
import { useGet } from "../../api/queries.ts";
import { Clamped } from "../../parts/clamped.tsx";
import { Named } from "../../parts/facts.tsx";
import { type Column, Listing } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";
import { Empty } from "../../parts/states.tsx";
import { Done } from "./done.tsx";

const columns: Column<WorkStep>[] = [
  { title: "Step", cell: ({ number, title, detail }) => <Named name={`${number}. ${title}`} about={detail} /> },
  { title: "Status", cell: ({ status }) => <Standing is={status} /> },
  { title: "Revision", from: "md", numeric: true, cell: ({ revision }) => revision },
  { title: "Result", from: "sm", cell: ({ result }) => <Clamped text={result} /> },
];

export function WorkPlan({ session }: { session: Session }) {
  const request = { params: { session: session.id } };
  const query = useGet("/drover/v1/sessions/:session/work_plan", request, { live: !session.archived_at });
  const plan = query.data?.data;
  const count = (...statuses: WorkStep["status"][]) =>
    plan?.steps.filter(({ status }) => statuses.includes(status)).length ?? 0;
  const summary = plan && (
    <Group gap="sm">
      <Standing is={plan.status} />
      {plan.revision > 0 && (
        <Text size="xs" c="dimmed">
          Revision {plan.revision} of at most {plan.max_revisions}
        </Text>
      )}
      <Done done={count("completed")} of={count("completed", "in_progress", "pending")} />
    </Group>
  );
  return (
    <Section title="Plan" actions={summary}>
      {plan?.reason && <Alert color="red">{plan.reason}</Alert>}
      <Listing
        label="Plan"
        query={{ ...query, data: query.data && (plan?.steps ?? []) }}
        columns={columns}
        keyOf={({ number }) => `${number}`}
        empty={<Empty icon={Route} title="No plan yet" about="The planner writes one for each message." />}
      />
    </Section>
  );
}
