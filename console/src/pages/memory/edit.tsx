import { useGet } from "../../api/queries.ts";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { MemoryEditor } from "./editor.tsx";

export default function EditMemory() {
  const params = { store: useParam("store"), memory: useParam("memory") };
  const store = useGet("/v1/memory_stores/:store", { params: { store: params.store } }).data;
  const query = useGet("/v1/memory_stores/:store/memories/:memory", { params });
  const parent = { to: `/memory/${params.store}`, label: store?.name ?? "Memory store" };
  return (
    <Resource query={query} parent={parent} kind="Memory" keep>
      {(memory) => (
        <Page title={`Edit ${memory.path}`} parent={parent}>
          <MemoryEditor store={params.store} memory={memory} />
        </Page>
      )}
    </Resource>
  );
}
