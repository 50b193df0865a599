import { useGet } from "../../api/queries.ts";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { MemoryEditor } from "./editor.tsx";
import { storesPage } from "./store-form.tsx";

export default function NewMemory() {
  const query = useGet("/v1/memory_stores/:store", { params: { store: useParam("store") } });
  return (
    <Resource query={query} parent={storesPage} kind="New memory" keep>
      {({ id, name }) => (
        <Page title="New memory" parent={{ to: `/memory/${id}`, label: name }}>
          <MemoryEditor store={id} />
        </Page>
      )}
    </Resource>
  );
}
