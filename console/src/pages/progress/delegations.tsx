import type { Session } from "drover/client";
import { useList } from "../../api/queries.ts";
import { Listing } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { delegationColumns, noDelegations } from "../delegations/columns.tsx";

export function Delegations({ session }: { session: Session }) {
  const request = { params: { session: session.id } };
  const query = useList("/drover/v1/sessions/:session/delegations", request, { live: !session.archived_at });
  return (
    <Section title="Delegations">
      <Listing
        label="Delegations"
        query={query}
        columns={delegationColumns}
        keyOf={({ id }) => id}
        empty={noDelegations}
      />
    </Section>
  );
}
