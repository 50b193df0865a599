import { Editor } from "../../parts/editor/editor.tsx";
import { Page } from "../../parts/page.tsx";
import { DeploymentFields } from "./fields.tsx";
import { deploymentKind, deploymentsPage } from "./kind.ts";

export default function NewDeployment() {
  return (
    <Page
      title="New deployment"
      parent={deploymentsPage}
      about="Its runs will have the rights of your key, and end with it."
    >
      <Editor kind={deploymentKind}>{(draft) => <DeploymentFields draft={draft} />}</Editor>
    </Page>
  );
}
