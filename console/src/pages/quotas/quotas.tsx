import { Button } from "@mantine/core";
import type { ItemOf, ReplyOf } from "drover/client";
import { Users } from "lucide-react";
import { useCaller } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { Facts, Named } from "../../parts/facts.tsx";
import { count } from "../../parts/format.ts";
import { Listing } from "../../parts/listing.tsx";
import { Meter } from "../../parts/meter.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Empty, Loaded } from "../../parts/states.tsx";
import { editQuotas, type QuotaName, quotaNames, quotas } from "./terms.tsx";

type Tenant = ReplyOf<"GET", "/drover/v1/quotas">;
type EndUser = ItemOf<"/drover/v1/quotas/end_users">;

function meterOf(name: QuotaName, holder: Tenant | EndUser) {
  const { used, limit } = holder.quotas[name];
  return <Meter label={quotas[name].title} used={used} limit={limit} show={quotas[name].show} />;
}

const limitOf = ({ limit }: { limit: number | null }) => (limit === null ? "Unlimited" : count(limit));

export default function Quotas() {
  const tenant = useGet("/drover/v1/quotas", {}, { live: true });
  return (
    <Page title="Quotas" about="What this tenant and its end users hold and spend. Past a quota, new work is refused.">
      <Loaded query={tenant}>
        {(found) => (
          <>
            <OfTenant {...found} />
            <OfEndUsers {...found} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function OfTenant(tenant: Tenant) {
  const edit = () =>
    editQuotas(`Quotas of ${tenant.tenant}`, tenant.quotas, (terms) =>
      drover.post("/drover/v1/tenants/:tenant/quotas", { params: { tenant: tenant.tenant }, body: { quotas: terms } }),
    );
  return (
    <Section
      title="This tenant"
      actions={
        useCaller().operator && (
          <Button variant="default" onClick={edit}>
            Set its quotas
          </Button>
        )
      }
    >
      <Facts
        of={{
          ...Object.fromEntries(quotaNames.map((name) => [quotas[name].title, meterOf(name, tenant)])),
          "Requests a minute, for each key": limitOf(tenant.rate_limits.requests_per_minute),
          "Open streams, for each key": limitOf(tenant.rate_limits.open_streams),
        }}
      />
    </Section>
  );
}

function OfEndUsers({ end_user_quotas: defaults }: Tenant) {
  const endUsers = useList("/drover/v1/quotas/end_users", {}, { live: true });
  const editDefault = () =>
    editQuotas("Quotas of each end user", defaults, (terms) =>
      drover.post("/drover/v1/quotas", { body: { end_user_quotas: terms } }),
    );
  const edit = ({ end_user, quotas: own }: EndUser) =>
    editQuotas(`Quotas of ${end_user}`, own, (terms) =>
      drover.post("/drover/v1/quotas/end_users/:end_user", { params: { end_user }, body: { quotas: terms } }),
    );
  return (
    <Section
      title="End users"
      actions={
        <Button variant="default" onClick={editDefault}>
          Set their default
        </Button>
      }
    >
      <Listing
        label="End users"
        query={endUsers}
        keyOf={({ end_user }) => end_user}
        empty={<Empty icon={Users} title="No end users" about="One appears when a session is started for them." />}
        columns={[
          { title: "End user", cell: ({ end_user }) => <Named name={end_user} /> },
          ...quotaNames.map((name) => ({ title: quotas[name].title, cell: (each: EndUser) => meterOf(name, each) })),
          { cell: (each) => <Actions inRow on={each.end_user} actions={[{ label: "Edit", run: () => edit(each) }]} /> },
        ]}
      />
    </Section>
  );
}
