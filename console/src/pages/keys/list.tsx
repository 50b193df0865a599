import { Stack } from "@mantine/core";
import type { ItemOf } from "drover/client";
import { KeyRound } from "lucide-react";
import { useCaller, useMay } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add, useSwitch } from "../../parts/actions.tsx";
import { Named, State, Tags } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { AgentLink, CopiedId, EnvironmentLink, KeyName } from "../../parts/names.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { issueKey, scopes } from "./issue.tsx";

type Key = ItemOf<"/drover/v1/keys">;

export default function Keys() {
  const caller = useCaller();
  const mayWrite = useMay("keys:write");
  const [include_revoked, revoked] = useSwitch("Show revoked");
  const keys = useList("/drover/v1/keys", { query: { include_revoked } }, { steady: true });
  const revoke = ({ id }: Key) => ({
    label: "Revoke",
    warning:
      id === caller.key_id
        ? "This is the key that you are signed in with. You would be signed out, and it would never work again."
        : "It stops working at once, with its streams and sign-ins. This cannot be undone.",
    run: () => drover.post("/drover/v1/keys/:key_id/revoke", { params: { key_id: id } }),
  });
  return (
    <Page
      title="Keys"
      about="Give each person and program a key of its own, so that the record says who did what."
      actions={
        <>
          {revoked}
          {mayWrite && <Add onClick={issueKey}>Issue a key</Add>}
        </>
      }
    >
      <Listing
        label="Keys"
        query={keys}
        keyOf={({ id }) => id}
        empty={<Empty icon={KeyRound} title="No keys have been issued" />}
        columns={[
          { title: "Name", cell: ({ id, name }) => <Named name={name} about={<CopiedId id={id} />} /> },
          { title: "Scopes", cell: (key) => <Tags of={scopesOf(key)} />, from: "sm" },
          { title: "For", cell: reachOf, from: "md" },
          {
            title: "Issued",
            cell: ({ created_at, created_by }) => (
              <>
                <Time at={created_at} />{" "}
                {created_by && (
                  <>
                    by <KeyName id={created_by} />
                  </>
                )}
              </>
            ),
            from: "lg",
          },
          { title: "Expires", cell: expiryOf },
          { cell: (key) => <Actions inRow on={key.name} actions={[mayWrite && !key.revoked_at && revoke(key)]} /> },
        ]}
      />
    </Page>
  );
}

function scopesOf(key: Key): readonly string[] {
  if (key.operator) return ["operator"];
  return key.scopes.length === Object.keys(scopes).length ? ["every scope"] : key.scopes;
}

function reachOf({ agent_ids, environment_id }: Key) {
  if (environment_id) return <EnvironmentLink id={environment_id} />;
  return <Stack gap={0}>{agent_ids?.map((id) => <AgentLink key={id} id={id} />) ?? "All\u00a0agents"}</Stack>;
}

function expiryOf({ revoked_at, expires_at }: Key) {
  if (revoked_at) return <State color="red">Revoked</State>;
  if (!expires_at) return "Never";
  return Date.parse(expires_at) < Date.now() ? <State>Expired</State> : <Time at={expires_at} />;
}
