import { Tabs, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { Brain, History, Search } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";
import { useMay, useMayTenantWide } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add } from "../../parts/actions.tsx";
import { About, Facts, Named } from "../../parts/facts.tsx";
import { bytes } from "../../parts/format.ts";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Empty } from "../../parts/states.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { openStoreForm, type Store, storesPage } from "./store-form.tsx";
import { Author, Operation } from "./version.tsx";

export default function StorePage() {
  const query = useGet("/v1/memory_stores/:store", { params: { store: useParam("store") } });
  const maySeeHistory = useMayTenantWide("memory:read");
  return (
    <Resource query={query} parent={storesPage} kind="Memory store">
      {(store) => (
        <Page title={store.name} parent={storesPage} about={<About {...store} />} actions={<Controls store={store} />}>
          <Facts
            of={{
              Id: <Id id={store.id} />,
              For: store.drover.end_user ?? "Any session",
              Created: <Time at={store.created_at} />,
            }}
          />
          <Tabs defaultValue="memories" keepMounted={false}>
            <Tabs.List mb="md">
              <Tabs.Tab value="memories">Memories</Tabs.Tab>
              {maySeeHistory && <Tabs.Tab value="history">History</Tabs.Tab>}
            </Tabs.List>
            <Tabs.Panel value="memories">
              <Memories store={store.id} />
            </Tabs.Panel>
            <Tabs.Panel value="history">
              <Changes store={store.id} />
            </Tabs.Panel>
          </Tabs>
        </Page>
      )}
    </Resource>
  );
}

function Controls({ store }: { store: Store }) {
  const navigate = useNavigate();
  const request = { params: { store: store.id } };
  const isLive = !store.archived_at;
  if (!useMay("memory:write")) return null;
  return (
    <>
      <Actions
        on={store.name}
        actions={[
          isLive && { label: "Edit", run: () => openStoreForm(store) },
          isLive && {
            label: "Archive",
            warning: "Its memories can then be read, but never changed again.",
            run: () => drover.post("/v1/memory_stores/:store/archive", request),
          },
          {
            label: "Delete",
            warning: "Its memories and all their versions are erased.",
            run: () => drover.delete("/v1/memory_stores/:store", request).then(() => navigate(storesPage.to)),
          },
        ]}
      />
      {isLive && <Add onClick={() => navigate("new")}>New memory</Add>}
    </>
  );
}

function Memories({ store }: { store: string }) {
  const [typed, setTyped] = useState("");
  const [query] = useDebouncedValue(typed.trim(), 250);
  const params = { store };
  const all = useList("/v1/memory_stores/:store/memories", { params, query: { limit: 100 } });
  const found = useGet(
    "/drover/v1/memory_stores/:store/search",
    { params, query: { query } },
    { enabled: query !== "", steady: true },
  );
  return (
    <>
      <TextInput
        type="search"
        aria-label="Search the memories"
        placeholder="Search, as an agent would"
        leftSection={<Search size={15} />}
        mb="sm"
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      {query ? (
        <Listing
          label="Matches"
          query={{ ...found, data: found.data?.data }}
          keyOf={({ memory_id }) => memory_id}
          empty={<Empty icon={Search} title="No memory matches" />}
          columns={[
            { title: "Best matches", cell: (hit) => <Named to={hit.memory_id} name={hit.path} about={hit.excerpt} /> },
          ]}
        />
      ) : (
        <Listing
          label="Memories"
          query={{ ...all, data: all.data?.filter((item) => item.type === "memory") }}
          keyOf={({ id }) => id}
          empty={<Empty icon={Brain} title="No memories yet" about="Sessions write them, and so can you." />}
          columns={[
            { title: "Path", cell: ({ id, path }) => <Named to={id} name={path} /> },
            { title: "Size", cell: ({ content_size_bytes }) => bytes(content_size_bytes), numeric: true, from: "sm" },
            { title: "Changed", cell: ({ updated_at }) => <Time at={updated_at} /> },
          ]}
        />
      )}
    </>
  );
}

/** This is also the way to the versions of a memory that has been deleted. */
function Changes({ store }: { store: string }) {
  return (
    <Listing
      label="History"
      query={useList("/v1/memory_stores/:store/memory_versions", { params: { store }, query: { limit: 50 } })}
      keyOf={({ id }) => id}
      empty={<Empty icon={History} title="Nothing has been written yet" />}
      columns={[
        { title: "Memory", cell: ({ memory_id, path }) => <Named to={memory_id} name={path ?? memory_id} /> },
        { title: "Change", cell: (version) => <Operation version={version} /> },
        { title: "By", cell: ({ created_by }) => <Author actor={created_by} />, from: "sm" },
        { title: "When", cell: ({ created_at }) => <Time at={created_at} /> },
      ]}
    />
  );
}
