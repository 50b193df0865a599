import { Button } from "@mantine/core";
import { useNavigate } from "react-router";
import { useChange, useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { Facts, Tags } from "../../parts/facts.tsx";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { Deliveries } from "./deliveries.tsx";
import { type Endpoint, editEndpoint, rotateSecret } from "./dialogs.tsx";
import { Health } from "./health.tsx";

const parent = { to: "/webhooks", label: "Webhooks" };
const path = "/drover/v1/webhook_endpoints/:endpoint";

export default function EndpointPage() {
  const query = useGet(path, { params: { endpoint: useParam("id") } }, { live: true });
  return (
    <Resource query={query} parent={parent} kind="Endpoint">
      {(endpoint) => (
        <Page title={endpoint.url} parent={parent} about={endpoint.description} actions={<Controls {...endpoint} />}>
          <Facts
            of={{
              Id: <Id id={endpoint.id} />,
              Status: <Health endpoint={endpoint} />,
              Events: endpoint.event_types ? <Tags of={endpoint.event_types} /> : "All",
              Created: <Time at={endpoint.created_at} />,
              "The old secret expires": overlapOf(endpoint),
            }}
          />
          <Deliveries endpoint={endpoint} />
        </Page>
      )}
    </Resource>
  );
}

function overlapOf({ previous_secret_expires_at: end }: Endpoint) {
  return end && Date.parse(end) > Date.now() && <Time at={end} />;
}

function Controls(endpoint: Endpoint) {
  const navigate = useNavigate();
  const params = { endpoint: endpoint.id };
  const ping = useChange(() => drover.post(`${path}/ping`, { params }));
  const setEnabled = (enabled: boolean) => () => drover.post(path, { params, body: { enabled } });
  return (
    <>
      <Actions
        on="this endpoint"
        actions={[
          { label: "Edit", run: () => editEndpoint(endpoint) },
          { label: "Rotate the secret", run: () => rotateSecret(endpoint) },
          endpoint.enabled
            ? {
                label: "Disable",
                warning:
                  "It misses all events until it is enabled. Pending deliveries fail, and can be replayed later.",
                run: setEnabled(false),
              }
            : { label: "Enable", run: setEnabled(true) },
          {
            label: "Delete",
            warning: "Its secret and its deliveries are erased, those that are pending too.",
            run: () => drover.delete(path, { params }).then(() => navigate(parent.to)),
          },
        ]}
      />
      {endpoint.enabled && (
        <Button loading={ping.isPending} onClick={() => ping.mutate()}>
          Send a ping
        </Button>
      )}
    </>
  );
}
