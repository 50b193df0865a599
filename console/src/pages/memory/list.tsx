import { Brain } from "lucide-react";
import { useNavigate } from "react-router";
import { useMay } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { Add, useSwitch } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { openStoreForm } from "./store-form.tsx";

export default function Stores() {
  const navigate = useNavigate();
  const mayCreate = useMay("memory:write");
  const [include_archived, archived] = useSwitch("Show archived");
  const stores = useList("/v1/memory_stores", { query: { include_archived } }, { steady: true });
  return (
    <Page
      title="Memory"
      about="What agents keep from one session to the next, as files with a history."
      actions={
        <>
          {archived}
          {mayCreate && <Add onClick={() => openStoreForm(undefined, ({ id }) => navigate(id))}>New store</Add>}
        </>
      }
    >
      <Listing
        label="Memory stores"
        query={stores}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={Brain}
            title="No memory stores"
            about="A session that is given a store finds it as a folder in its sandbox."
          />
        }
        columns={[
          {
            title: "Name",
            cell: ({ id, name, description, archived_at }) => (
              <Named to={id} name={name} about={description} archivedAt={archived_at} />
            ),
          },
          { title: "For", cell: (store) => store.drover.end_user ?? "Any session" },
          { title: "Created", cell: ({ created_at }) => <Time at={created_at} />, from: "sm" },
        ]}
      />
    </Page>
  );
}
