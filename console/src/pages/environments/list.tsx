import { Text } from "@mantine/core";
import { Container } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { Add, useSwitch } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { networkOf, packagesOf } from "./kind.ts";

export default function Environments() {
  const navigate = useNavigate();
  const mayCreate = useMayTenantWide("environments:write");
  const [include_archived, archived] = useSwitch("Show archived");
  const environments = useList("/v1/environments", { query: { include_archived } }, { steady: true });
  return (
    <Page
      title="Environments"
      about="What a session's sandbox has installed, and what it can reach."
      actions={
        <>
          {archived}
          {mayCreate && <Add onClick={() => navigate("new")}>New environment</Add>}
        </>
      }
    >
      <Listing
        label="Environments"
        query={environments}
        keyOf={({ id }) => id}
        empty={<Empty icon={Container} title="No environments" about="Every session runs in one." />}
        columns={[
          {
            title: "Name",
            cell: ({ id, name, description, archived_at }) => (
              <Named to={id} name={name} about={description} archivedAt={archived_at} />
            ),
          },
          {
            title: "Network",
            cell: (each) => (
              <Text inherit lineClamp={2}>
                {networkOf(each)}
              </Text>
            ),
          },
          {
            title: "Packages",
            cell: (each) => Object.values(packagesOf(each)).flat().length,
            numeric: true,
            from: "md",
          },
          { title: "Changed", cell: ({ updated_at }) => <Time at={updated_at} />, from: "sm" },
        ]}
      />
    </Page>
  );
}
