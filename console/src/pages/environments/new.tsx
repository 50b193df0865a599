import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { EnvironmentFields } from "./fields.tsx";
import { environmentKind, environmentsPage } from "./kind.ts";

export default function NewEnvironment() {
  return (
    <Page title="New environment" parent={environmentsPage}>
      <Editor kind={environmentKind}>{(draft) => <EnvironmentFields draft={draft} isNew />}</Editor>
    </Page>
  );
}
