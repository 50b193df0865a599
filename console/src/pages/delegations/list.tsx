import { useList } from "../../api/queries.ts";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { delegationColumns, noDelegations } from "./columns.tsx";

export default function Delegations() {
  return (
    <Page title="Delegations" about="Tasks that sessions have given to remote agents over A2A.">
      <Listing
        label="Delegations"
        query={useList("/drover/v1/delegations", {}, { live: true })}
        keyOf={({ id, session }) => `${session.id} ${id}`}
        empty={noDelegations}
        columns={[
          {
            title: "Session",
            cell: ({ session, agent }) => (
              <Named to={`/sessions/${session.id}`} name={session.title ?? "Untitled session"} about={agent.name} />
            ),
          },
          ...delegationColumns,
        ]}
      />
    </Page>
  );
}
