import { TextInput } from "@mantine/core";
import { LockKeyhole } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Add, useSwitch } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { openForm } from "../../parts/form.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";

export default function Vaults() {
  const navigate = useNavigate();
  const mayCreate = useMayTenantWide("vaults:write");
  const [include_archived, archived] = useSwitch("Show archived");
  const vaults = useList("/v1/vaults", { query: { include_archived } }, { steady: true });
  const create = () =>
    openForm({
      title: "New vault",
      verb: "Create",
      initial: { name: "", endUser: "" },
      fields: (form) => (
        <>
          <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
          <TextInput
            label="End user"
            description="With one, only that user's sessions can use it. This cannot change later."
            {...form.getInputProps("endUser")}
          />
        </>
      ),
      send: ({ name, endUser }) =>
        drover.post("/v1/vaults", { body: { display_name: name, drover: { end_user: endUser || null } } }),
      onDone: ({ id }) => navigate(id),
    });
  return (
    <Page
      title="Vaults"
      about="Secrets that sessions use and never see. Nobody can read one back."
      actions={
        <>
          {archived}
          {mayCreate && <Add onClick={create}>New vault</Add>}
        </>
      }
    >
      <Listing
        label="Vaults"
        query={vaults}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={LockKeyhole}
            title="No vaults"
            about="A vault holds tokens for MCP servers, and API keys for what runs in a sandbox."
          />
        }
        columns={[
          {
            title: "Name",
            cell: ({ id, display_name, archived_at }) => <Named to={id} name={display_name} archivedAt={archived_at} />,
          },
          { title: "For", cell: (vault) => vault.drover.end_user ?? "Any session" },
          { title: "Created", cell: ({ created_at }) => <Time at={created_at} /> },
        ]}
      />
    </Page>
  );
}
