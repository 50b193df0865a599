import { Button, Text } from "@mantine/core";
import type { Deployment } from "drover/client";
import { Link } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useChange, useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { toYaml } from "../../parts/editor/yaml.ts";
import { About, Facts } from "../../parts/facts.tsx";
import { AgentLink, EnvironmentLink, KeyName } from "../../parts/names.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Failure } from "../../parts/states.tsx";
import { Id, Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { definitionOf, deploymentsPage } from "./kind.ts";
import { Runs } from "./runs.tsx";
import { NextFiring, Schedule } from "./schedule.tsx";

export default function DeploymentPage() {
  const query = useGet("/v1/deployments/:deployment", { params: { deployment: useParam("id") } }, { live: true });
  return (
    <Resource query={query} parent={deploymentsPage} kind="Deployment">
      {(deployment) => (
        <Page
          title={deployment.name}
          parent={deploymentsPage}
          about={<About {...deployment} />}
          actions={<Controls deployment={deployment} />}
        >
          {deployment.paused_reason?.type === "error" && <Cause deployment_id={deployment.id} />}
          <Summary deployment={deployment} />
          <Runs deployment_id={deployment.id} />
          <Section title="Definition">
            <Verbatim value={toYaml(definitionOf(deployment))} />
          </Section>
        </Page>
      )}
    </Resource>
  );
}

/** The reason for a pause has only a type. The last firing's run has the words. */
function Cause({ deployment_id }: { deployment_id: string }) {
  const { data } = useGet("/v1/deployment_runs", { query: { deployment_id, trigger_type: "schedule", limit: 1 } });
  const message = data?.data[0]?.error?.message;
  return message && <Failure title="Paused by an error. Mend it, then unpause." error={message} />;
}

function Summary({ deployment }: { deployment: Deployment }) {
  const { id, agent, environment_id, schedule, status, drover: extras } = deployment;
  const upcoming = status === "active" ? (schedule?.upcoming_runs_at.slice(0, 3) ?? []) : [];
  return (
    <Facts
      of={{
        Id: <Id id={id} />,
        Agent: (
          <>
            <AgentLink id={agent.id} />
            <Text size="xs" c="dimmed">
              Version {agent.version}
            </Text>
          </>
        ),
        Environment: <EnvironmentLink id={environment_id} />,
        Owner: <KeyName id={extras.key_id} />,
        Schedule: <Schedule {...deployment} />,
        "Next firing": <NextFiring {...deployment} />,
        "Coming, in your time":
          upcoming.length > 0 &&
          upcoming.map((at) => (
            <div key={at}>
              <Time at={at} exactly />
            </div>
          )),
        "End user": extras.end_user,
        Changed: <Time at={deployment.updated_at} />,
      }}
    />
  );
}

function Controls({ deployment: { id, name, status, schedule, archived_at } }: { deployment: Deployment }) {
  const request = { params: { deployment: id } };
  const running = useChange(
    async () => {
      const { error } = await drover.post("/v1/deployments/:deployment/run", request);
      if (error) throw new Error(error.message);
    },
    { done: "Its session has started" },
  );
  if (!useMay("sessions:write") || archived_at) return null;
  return (
    <>
      <Actions
        on={name}
        actions={[
          status === "paused"
            ? { label: "Unpause", run: () => drover.post("/v1/deployments/:deployment/unpause", request) }
            : !!schedule && { label: "Pause", run: () => drover.post("/v1/deployments/:deployment/pause", request) },
          {
            label: "Archive",
            warning: "It can then neither change nor run, and this cannot be undone. Its sessions go on.",
            run: () => drover.post("/v1/deployments/:deployment/archive", request),
          },
        ]}
      />
      <Button variant="default" loading={running.isPending} onClick={() => running.mutate()}>
        Run now
      </Button>
      <Button component={Link} to="edit">
        Edit
      </Button>
    </>
  );
}
