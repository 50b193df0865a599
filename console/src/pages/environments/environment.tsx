import { Button } from "@mantine/core";
import type { Environment } from "drover/client";
import { Link, useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { toYaml } from "../../parts/editor/yaml.ts";
import { About, Facts } from "../../parts/facts.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Id, Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { issueWorkerKey } from "../keys/issue.tsx";
import { Builds } from "./builds.tsx";
import { definitionOf, environmentsPage, networkOf } from "./kind.ts";

export default function EnvironmentPage() {
  const query = useGet("/v1/environments/:environment", { params: { environment: useParam("id") } });
  return (
    <Resource query={query} parent={environmentsPage} kind="Environment">
      {(environment) => {
        const isOurs = environment.config.type === "cloud";
        return (
          <Page
            title={environment.name}
            parent={environmentsPage}
            about={<About {...environment} />}
            actions={<Controls environment={environment} />}
          >
            <Facts
              of={{
                Id: <Id id={environment.id} />,
                Network: networkOf(environment),
                Driver: isOurs && (environment.drover.driver ?? "The server's default"),
                Image: environment.drover.image,
                Changed: <Time at={environment.updated_at} />,
              }}
            />
            <Section title="Definition">
              <Verbatim value={toYaml(definitionOf(environment))} />
            </Section>
            {isOurs && <Builds environment={environment} />}
          </Page>
        );
      }}
    </Resource>
  );
}

function Controls({ environment: { id, name, config, archived_at } }: { environment: Environment }) {
  const navigate = useNavigate();
  const mayWrite = useMayTenantWide("environments:write");
  const mayIssue = useMayTenantWide("keys:write") && config.type === "self_hosted";
  const request = { params: { environment: id } };
  return (
    <>
      <Actions
        on={name}
        actions={[
          mayIssue && !archived_at && { label: "Issue a worker's key", run: () => issueWorkerKey(id) },
          mayWrite &&
            !archived_at && {
              label: "Archive",
              warning: "It can then neither change nor take new sessions, and this cannot be undone.",
              run: () => drover.post("/v1/environments/:environment/archive", request),
            },
          mayWrite && {
            label: "Delete",
            warning: "Its builds go with it, and its workers' keys are revoked. No session may refer to it.",
            run: () =>
              drover.delete("/v1/environments/:environment", request).then(() => navigate(environmentsPage.to)),
          },
        ]}
      />
      {mayWrite && !archived_at && (
        <Button component={Link} to="edit">
          Edit
        </Button>
      )}
    </>
  );
}
