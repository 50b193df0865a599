import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import { type Tenant, tenantCreate, tenantUpdate } from "../../protocol/identity.ts";
import { defaultTenant } from "../../protocol/ids.ts";
import { timestamp } from "../../protocol/time.ts";
import { findTenant, listTenants, updateTenant } from "../../store/identity/tenants.ts";
import type { Reader } from "../../store/store.ts";
import type { TenantRow } from "../../store/tables/identity.ts";
import { disableEndpoints } from "../../store/webhooks/endpoints.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { foundTenant } from "../starter.ts";
import { revoke } from "./revoke.ts";

function tenantView({ id, name, created_at, archived_at }: TenantRow): Tenant {
  return {
    type: "tenant",
    id,
    name,
    created_at: timestamp(created_at),
    archived_at: timestamp(archived_at),
  };
}

export async function requireTenant(reader: Reader, id: string): Promise<TenantRow> {
  const tenant = await findTenant(reader, id);
  if (!tenant) throw notFound("tenant", id);
  return tenant;
}

export const tenantRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/tenants",
    summary: "Create a tenant",
    body: tenantCreate,
    async change({ body: { id, name = id }, models, now }, tx) {
      const tenant = { id, name, created_at: now, archived_at: null };
      if (!(await foundTenant(tx, tenant, models))) throw new ApiError(409, `id: there is already a tenant ${id}.`);
      return tenantView(tenant);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/tenants",
    summary: "List tenants",
    query: byAgeQuery,
    handle: ({ store, query }) =>
      pageByAge(query, async (listing) => (await listTenants(store, listing)).map(tenantView)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/tenants/:tenant",
    summary: "Get a tenant",
    handle: async ({ store, params }) => tenantView(await requireTenant(store, params.tenant)),
  }),
  route({
    method: "POST",
    path: "/drover/v1/tenants/:tenant",
    summary: "Rename a tenant",
    body: tenantUpdate,
    async change({ params, body }, tx) {
      const renamed = { ...(await requireTenant(tx, params.tenant)), name: body.name };
      await updateTenant(tx, renamed);
      return tenantView(renamed);
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/tenants/:tenant/archive",
    summary: "Archive a tenant, and revoke its keys",
    async change(call, tx) {
      const tenant = await requireTenant(tx, call.params.tenant);
      if (tenant.id === defaultTenant) throw invalid("The default tenant cannot be archived.");
      const archived = { ...tenant, archived_at: tenant.archived_at ?? call.now };
      await updateTenant(tx, archived);
      await revoke(tx, call, { tenant: tenant.id });
      await disableEndpoints(tx, { tenant: tenant.id }, call.now);
      return tenantView(archived);
    },
  }),
];
