import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { AgentFields } from "./fields.tsx";
import { agentKind, agentsPage } from "./kind.ts";

export default function NewAgent() {
  return (
    <Page title="New agent" parent={agentsPage}>
      <Editor kind={agentKind}>{(draft) => <AgentFields draft={draft} />}</Editor>
    </Page>
  );
}
