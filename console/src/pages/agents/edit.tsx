import { useGet } from "../../api/queries.ts";
import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { AgentFields } from "./fields.tsx";
import { agentKind, agentsPage } from "./kind.ts";

export default function EditAgent() {
  const query = useGet("/v1/agents/:agent", { params: { agent: useParam("id") } });
  return (
    <Resource query={query} parent={agentsPage} kind="Agent" keep>
      {(agent) => (
        <Page
          title={`Edit ${agent.name}`}
          parent={agentsPage}
          about="Saving makes a new version. Sessions that exist keep the one that they have."
        >
          <Editor key={agent.id} kind={agentKind} resource={agent}>
            {(draft) => <AgentFields draft={draft} />}
          </Editor>
        </Page>
      )}
    </Resource>
  );
}
