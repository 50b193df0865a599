import { Stack, Text } from "@mantine/core";
import type { DeploymentRun } from "drover/client";
import { Play } from "lucide-react";
import { useList } from "../../api/queries.ts";
import { useSwitch } from "../../parts/actions.tsx";
import { State } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { SessionLink } from "../../parts/names.tsx";
import { Section } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

export function Runs({ deployment_id }: { deployment_id: string }) {
  const [onlyFailed, failed] = useSwitch("Only failed");
  const query = { deployment_id, has_error: onlyFailed || undefined };
  const runs = useList("/v1/deployment_runs", { query }, { live: true, steady: true });
  return (
    <Section title="Runs" actions={failed}>
      <Listing
        label="Runs"
        query={runs}
        keyOf={({ id }) => id}
        empty={<Empty icon={Play} title={onlyFailed ? "No run has failed" : "No runs yet"} />}
        columns={[
          { title: "When", cell: ({ created_at }) => <Time at={created_at} /> },
          {
            title: "Scheduled for",
            cell: ({ trigger_context: trigger }) =>
              trigger.type === "manual" ? "Run by hand" : <Time at={trigger.scheduled_at} exactly />,
            from: "sm",
          },
          { title: "Agent version", cell: ({ agent }) => agent.version, from: "md" },
          { title: "Session", cell: (run) => <Outcome {...run} /> },
        ]}
      />
    </Section>
  );
}

function Outcome({ session_id, error }: DeploymentRun) {
  if (session_id) return <SessionLink id={session_id} />;
  return (
    <Stack gap={4} align="flex-start">
      <State color="red">Could not start</State>
      <Text size="xs" style={{ overflowWrap: "anywhere" }}>
        {error?.message}
      </Text>
    </Stack>
  );
}
