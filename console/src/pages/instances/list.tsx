import { Text } from "@mantine/core";
import type { Instance } from "drover/client";
import { Server } from "lucide-react";
import { useMay } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add, useSwitch } from "../../parts/actions.tsx";
import { Named, State } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { AgentLink, CopiedId, EnvironmentLink } from "../../parts/names.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { deploy } from "./deploy.tsx";

const terminate = ({ id, agent_id }: Instance) => ({
  label: "Terminate",
  warning: "Its key stops working, and its open invocations are canceled. This cannot be undone.",
  run: () =>
    drover.post("/drover/v1/agents/:agent/terminate", { params: { agent: agent_id }, body: { instance_id: id } }),
});

export default function Instances() {
  const [mayChange, mayIssue] = [useMay("agents:write"), useMay("keys:write")];
  const [include_terminated, terminated] = useSwitch("Show terminated");
  const instances = useList("/drover/v1/instances", { query: { include_terminated } }, { live: true, steady: true });
  return (
    <Page
      title="Instances"
      about="One version of an agent, with warm sandboxes and a key of its own."
      actions={
        <>
          {terminated}
          {mayChange && mayIssue && <Add onClick={deploy}>Deploy an instance</Add>}
        </>
      }
    >
      <Listing
        label="Instances"
        query={instances}
        keyOf={({ id }) => id}
        empty={<Empty icon={Server} title="No instances" about="Deploy one to give a program a fixed agent to call." />}
        columns={[
          { title: "Name", cell: ({ id, name }) => <Named name={name} about={<CopiedId id={id} />} /> },
          {
            title: "Agent",
            from: "sm",
            cell: ({ agent_id, agent_version }) => (
              <>
                <AgentLink id={agent_id} />, version {agent_version}
              </>
            ),
          },
          { title: "Environment", from: "lg", cell: ({ environment_id }) => <EnvironmentLink id={environment_id} /> },
          {
            title: "Invocations",
            cell: ({ terminated_at, open_invocations, concurrency }) =>
              terminated_at ? <State>Terminated</State> : `${open_invocations} of ${concurrency} open`,
          },
          { title: "Sandboxes", from: "md", cell: warmthOf },
          { title: "Deployed", from: "md", cell: ({ created_at }) => <Time at={created_at} /> },
          {
            cell: (each) => (
              <Actions inRow on={each.name} actions={[mayChange && !each.terminated_at && terminate(each)]} />
            ),
          },
        ]}
      />
    </Page>
  );
}

function warmthOf({ terminated_at, warm, warm_sandboxes, warm_error }: Instance) {
  if (terminated_at) return null;
  if (!warm_error) return `${warm_sandboxes} of ${warm} warm`;
  return (
    <Text size="xs" c="var(--mantine-color-error)" maw={260}>
      {warm_error}
    </Text>
  );
}
