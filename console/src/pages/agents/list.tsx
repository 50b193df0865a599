import { Bot } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { Add, useSwitch } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

export default function Agents() {
  const navigate = useNavigate();
  const mayCreate = useMayTenantWide("agents:write");
  const [include_archived, archived] = useSwitch("Show archived");
  const agents = useList("/v1/agents", { query: { include_archived } }, { steady: true });
  return (
    <Page
      title="Agents"
      about="An agent is a model, a system prompt and tools. Each change makes a new version."
      actions={
        <>
          {archived}
          {mayCreate && <Add onClick={() => navigate("new")}>New agent</Add>}
        </>
      }
    >
      <Listing
        label="Agents"
        query={agents}
        keyOf={({ id }) => id}
        empty={<Empty icon={Bot} title="No agents" about="Every session runs one." />}
        columns={[
          {
            title: "Name",
            cell: ({ id, name, description, archived_at }) => (
              <Named to={id} name={name} about={description} archivedAt={archived_at} />
            ),
          },
          { title: "Model", cell: ({ model }) => model.id, from: "sm" },
          { title: "Version", cell: ({ version }) => version, numeric: true },
          { title: "Changed", cell: ({ updated_at }) => <Time at={updated_at} /> },
        ]}
      />
    </Page>
  );
}
