import type { Deployment } from "drover/client";
import { useGet } from "../../api/queries.ts";
import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { DeploymentFields } from "./fields.tsx";
import { deploymentKind, deploymentsPage } from "./kind.ts";

function aboutEditing({ resources }: Deployment): string {
  const owning = "Once you save, its runs have the rights of your key.";
  return resources.some(({ type }) => type === "github_repository")
    ? `${owning} If you change its resources, give each repository's authorization_token again.`
    : owning;
}

export default function EditDeployment() {
  const query = useGet("/v1/deployments/:deployment", { params: { deployment: useParam("id") } });
  return (
    <Resource query={query} parent={deploymentsPage} kind="Deployment" keep>
      {(deployment) => (
        <Page title={`Edit ${deployment.name}`} parent={deploymentsPage} about={aboutEditing(deployment)}>
          <Editor key={deployment.id} kind={deploymentKind} resource={deployment}>
            {(draft) => <DeploymentFields draft={draft} />}
          </Editor>
        </Page>
      )}
    </Resource>
  );
}
