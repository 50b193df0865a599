import { LockKeyhole } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add, useSwitch } from "../../parts/actions.tsx";
import { About, Facts, Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Empty } from "../../parts/states.tsx";
import { Id } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { type Credential, kinds, nameOf, paramsOf } from "./credential.ts";
import { addCredential, replaceCredential } from "./dialogs.tsx";
import { validateCredential } from "./validate.tsx";

const parent = { to: "/vaults", label: "Vaults" };

export default function VaultPage() {
  const navigate = useNavigate();
  const mayWrite = useMayTenantWide("vaults:write");
  const request = { params: { vault: useParam("id") } };
  const query = useGet("/v1/vaults/:vault", request);
  const archive = {
    label: "Archive",
    warning: "Its secrets are erased, and sessions lose them at once. The records stay.",
    run: () => drover.post("/v1/vaults/:vault/archive", request),
  };
  const remove = {
    label: "Delete",
    warning: "Its credentials are erased with it, and sessions lose them at once.",
    run: () => drover.delete("/v1/vaults/:vault", request).then(() => navigate(parent.to)),
  };
  return (
    <Resource query={query} parent={parent} kind="Vault">
      {(vault) => (
        <Page
          title={vault.display_name}
          parent={parent}
          about={<About {...vault} />}
          actions={
            mayWrite && (
              <>
                <Actions on={vault.display_name} actions={[!vault.archived_at && archive, remove]} />
                {!vault.archived_at && <Add onClick={() => addCredential(vault.id)}>Add a credential</Add>}
              </>
            )
          }
        >
          <Facts
            of={{
              Id: <Id id={vault.id} />,
              For: vault.drover.end_user ?? "Any session",
              Created: <Time at={vault.created_at} />,
            }}
          />
          <Credentials vault={vault.id} mayWrite={mayWrite} />
        </Page>
      )}
    </Resource>
  );
}

function Credentials({ vault, mayWrite }: { vault: string; mayWrite: boolean }) {
  const [include_archived, archived] = useSwitch("Show archived");
  const request = { params: { vault }, query: { include_archived } };
  return (
    <Section title="Credentials" actions={archived}>
      <Listing
        label="Credentials"
        query={useList("/v1/vaults/:vault/credentials", request, { steady: true })}
        keyOf={({ id }) => id}
        empty={<Empty icon={LockKeyhole} title="No credentials" />}
        columns={[
          {
            title: "Name",
            cell: (each) => <Named name={nameOf(each)} about={purposeOf(each)} archivedAt={each.archived_at} />,
          },
          { title: "Kind", cell: ({ auth }) => kinds[auth.type], from: "sm" },
          { title: "Expires", cell: expiryOf, from: "md" },
          { title: "Changed", cell: ({ updated_at }) => <Time at={updated_at} /> },
          { cell: (each) => mayWrite && <CredentialActions credential={each} /> },
        ]}
      />
    </Section>
  );
}

function purposeOf({ auth }: Credential): string {
  if (auth.type !== "environment_variable") return auth.mcp_server_url;
  const hosts = auth.networking.type === "limited" ? auth.networking.allowed_hosts.join(", ") || "no host" : "any host";
  return `$${auth.secret_name}, sent to ${hosts}`;
}

function expiryOf({ auth }: Credential) {
  if (auth.type !== "mcp_oauth") return null;
  if (auth.refresh) return "Renews itself";
  return auth.expires_at && <Time at={auth.expires_at} />;
}

function CredentialActions({ credential }: { credential: Credential }) {
  const request = { params: paramsOf(credential) };
  const isLive = !credential.archived_at;
  return (
    <Actions
      inRow
      on={nameOf(credential)}
      actions={[
        isLive && { label: "Replace", run: () => replaceCredential(credential) },
        isLive &&
          credential.auth.type === "mcp_oauth" && { label: "Validate", run: () => validateCredential(credential) },
        isLive && {
          label: "Archive",
          warning: "Its secret is erased, and sessions lose it at once. The record stays.",
          run: () => drover.post("/v1/vaults/:vault/credentials/:credential/archive", request),
        },
        {
          label: "Delete",
          warning: "Its secret and its record are erased.",
          run: () => drover.delete("/v1/vaults/:vault/credentials/:credential", request),
        },
      ]}
    />
  );
}
