import { Button } from "@mantine/core";
import type { Agent } from "drover/client";
import { Link } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { toYaml } from "../../parts/editor/yaml.ts";
import { About, Facts } from "../../parts/facts.tsx";
import { RowLink } from "../../parts/listing.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Id, Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { NewSession } from "../sessions/new.tsx";
import { agentsPage, definitionOf } from "./kind.ts";
import { builtInTools, type Setting, settingOf } from "./toolset.ts";
import { Versions } from "./versions.tsx";

export default function AgentPage() {
  const query = useGet("/v1/agents/:agent", { params: { agent: useParam("id") } });
  return (
    <Resource query={query} parent={agentsPage} kind="Agent">
      {(agent) => (
        <Page title={agent.name} parent={agentsPage} about={<About {...agent} />} actions={<Controls agent={agent} />}>
          <Facts
            of={{
              Id: <Id id={agent.id} />,
              Model: agent.model.id,
              Version: agent.version,
              Published: agent.drover.publish && <RowLink to="/published">See its card</RowLink>,
              Changed: <Time at={agent.updated_at} />,
              "Tools set to Allow": toolsWith(agent, "always_allow"),
              "Tools set to Auto": toolsWith(agent, "auto"),
              "Tools set to Ask": toolsWith(agent, "always_ask"),
            }}
          />
          <Section title="Definition">
            <Verbatim value={toYaml(definitionOf(agent))} />
          </Section>
          <Versions agent={agent} />
        </Page>
      )}
    </Resource>
  );
}

function toolsWith({ tools }: Agent, setting: Setting): string {
  return Object.keys(builtInTools)
    .filter((name) => settingOf(tools, name) === setting)
    .join(", ");
}

function Controls({ agent: { id, name, version, archived_at, drover: extras } }: { agent: Agent }) {
  const mayChange = useMay("agents:write") && !archived_at;
  const archive = {
    label: "Archive",
    warning:
      "It can then neither change nor start sessions, and this cannot be undone. Its deployments are archived too. Its sessions go on.",
    run: () => drover.post("/v1/agents/:agent/archive", { params: { agent: id } }),
  };
  const publish = {
    label: extras.publish ? "Stop publishing" : "Publish",
    warning: extras.publish
      ? "Its card goes, and it takes no more invocations over A2A or MCP. Its settings under drover.publish are cleared."
      : "Any key with the scope agents:invoke can then read its card and give it work, over A2A and MCP.",
    run: () =>
      drover.post("/v1/agents/:agent", {
        params: { agent: id },
        body: { version, drover: { publish: extras.publish ? null : true } },
      }),
  };
  return (
    <>
      {useMay("sessions:read") && (
        <Button variant="default" component={Link} to={`/sessions?agent_id=${id}`}>
          Its sessions
        </Button>
      )}
      <Actions on={name} actions={[mayChange && archive]} />
      <Actions on={name} actions={[mayChange && publish]} />
      {mayChange && (
        <Button variant="default" component={Link} to="edit">
          Edit
        </Button>
      )}
      {!archived_at && <NewSession agentId={id} />}
    </>
  );
}
