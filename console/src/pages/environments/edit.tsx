import { useGet } from "../../api/queries.ts";
import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { EnvironmentFields } from "./fields.tsx";
import { environmentKind, environmentsPage } from "./kind.ts";

export default function EditEnvironment() {
  const query = useGet("/v1/environments/:environment", { params: { environment: useParam("id") } });
  return (
    <Resource query={query} parent={environmentsPage} kind="Environment" keep>
      {(environment) => (
        <Page
          title={`Edit ${environment.name}`}
          parent={environmentsPage}
          about="Sandboxes that exist stay as they are."
        >
          <Editor key={environment.id} kind={environmentKind} resource={environment}>
            {(draft) => <EnvironmentFields draft={draft} />}
          </Editor>
        </Page>
      )}
    </Resource>
  );
}
