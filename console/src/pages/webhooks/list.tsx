import { Webhook } from "lucide-react";
import { useMayTenantWide } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { Add } from "../../parts/actions.tsx";
import { Named, Tags } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { addEndpoint, type Endpoint } from "./dialogs.tsx";
import { Health } from "./health.tsx";

export default function Webhooks() {
  const mayAdd = useMayTenantWide("admin");
  return (
    <Page
      title="Webhooks"
      about="Signed requests that tell your servers what has happened here."
      actions={mayAdd && <Add onClick={addEndpoint}>Add an endpoint</Add>}
    >
      <Listing
        label="Endpoints"
        query={useList("/drover/v1/webhook_endpoints", {}, { live: true })}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={Webhook}
            title="No endpoints"
            about="An endpoint hears when a session finishes or needs an answer, with no stream to keep open."
          />
        }
        columns={[
          { title: "Endpoint", cell: ({ id, url, description }) => <Named to={id} name={url} about={description} /> },
          { title: "Events", cell: eventsOf, from: "sm" },
          { title: "Status", cell: (endpoint) => <Health endpoint={endpoint} /> },
          { title: "Created", cell: ({ created_at }) => <Time at={created_at} />, from: "md" },
        ]}
      />
    </Page>
  );
}

function eventsOf({ event_types: types }: Endpoint) {
  if (!types) return "All";
  return types.length > 2 ? `${types.length} types` : <Tags of={types} />;
}
