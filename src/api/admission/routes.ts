import { z } from "zod";
import { ApiError, describeProblem, invalid } from "../../protocol/errors.ts";
import * as field from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import {
  type Bound,
  type EndUserQuotas,
  endUserDefaultsUpdate,
  endUserQuotasUpdate,
  type Holder,
  limitOf,
  monthOf,
  type QuotaName,
  quotaNames,
  rateLimitNames,
  type TenantQuotas,
  type TenantTerms,
  type Terms,
  type TermsPatch,
  tenantQuotasUpdate,
  withPatch,
} from "../../protocol/quotas.ts";
import { timestamp } from "../../protocol/time.ts";
import { findException, findTenantTerms, saveException, saveTenantTerms } from "../../store/admission/terms.ts";
import { listEndUsers, usageOf } from "../../store/admission/usage.ts";
import type { Transaction } from "../../store/store.ts";
import { requireTenant } from "../identity/tenants.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { type Call, route } from "../route.ts";

type Asking = Pick<Call<string, unknown, unknown>, "admission" | "store" | "tenant" | "now">;

function each<Name extends string, Value>(names: readonly Name[], valueOf: (name: Name) => Value) {
  return Object.fromEntries(names.map((name) => [name, valueOf(name)])) as Record<Name, Value>;
}

function boundsOf<Name extends string>(names: readonly Name[], set: Terms<Name>, usual: Terms<Name>) {
  return each(names, (name): Bound => {
    const limit = limitOf(set[name] ?? usual[name]);
    return { limit: limit === Infinity ? null : limit, is_default: set[name] === undefined };
  });
}

async function besideUse({ store, now }: Asking, holder: Holder, set: Terms<QuotaName>, usual: Terms<QuotaName>) {
  const bounds = boundsOf(quotaNames, set, usual);
  const used = await usageOf(store, holder, now);
  return {
    quotas: each(quotaNames, (name) => ({ ...bounds[name], used: used[name] })),
    spend_resets_at: timestamp(monthOf(now, 1)),
  };
}

async function tenantView(call: Asking, tenant: string): Promise<TenantQuotas> {
  const { defaults } = call.admission.terms;
  const set = await findTenantTerms(call.store, tenant);
  return {
    type: "tenant_quotas",
    tenant,
    ...(await besideUse(call, { tenant, end_user: null }, set.quotas, defaults.quotas)),
    end_user_quotas: boundsOf(quotaNames, set.end_user_quotas, defaults.end_user_quotas),
    rate_limits: boundsOf(rateLimitNames, set.rate_limits, defaults.rate_limits),
  };
}

async function endUserView(call: Asking, end_user: string): Promise<EndUserQuotas> {
  const { store, tenant, admission } = call;
  const set = await findException(store, tenant, end_user);
  const usual = admission.terms.of(tenant).end_user_quotas;
  return { type: "end_user_quotas", end_user, ...(await besideUse(call, { tenant, end_user }, set, usual)) };
}

/** Under the tenant's lock. The reply waits until the change holds on this server. */
async function changeTerms(call: Asking, tenant: string, change: (tx: Transaction, set: TenantTerms) => Promise<void>) {
  await call.store.transaction(async (tx) => {
    await requireTenant(tx, tenant);
    await change(tx, await findTenantTerms(tx, tenant));
  });
  await call.admission.announceTerms();
}

function requireGiven({ admission }: Asking, set: TenantTerms, patch: TermsPatch<QuotaName>, whole: string): void {
  for (const name of quotaNames) {
    const given = limitOf(set.quotas[name] ?? admission.terms.defaults.quotas[name]);
    const wanted = patch[name];
    if (typeof wanted === "number" && wanted > given)
      throw new ApiError(403, `${whole}.${name}: cannot be more than the tenant's own quota, which is ${given}.`);
  }
}

function endUserIn(params: { end_user: string }): string {
  const { data, error } = field.endUser.safeParse(params.end_user);
  if (error) throw invalid(describeProblem(error, "end_user"));
  return data;
}

export const admissionRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/tenants/:tenant/quotas",
    summary: "Get a tenant's quotas, with their use, and its rate limits",
    handle: async (call) => tenantView(call, (await requireTenant(call.store, call.params.tenant)).id),
  }),
  route({
    method: "POST",
    path: "/drover/v1/tenants/:tenant/quotas",
    summary: "Set a tenant's quotas and rate limits",
    body: tenantQuotasUpdate,
    async handle(call) {
      const { params, body } = call;
      await changeTerms(call, params.tenant, (tx, set) =>
        saveTenantTerms(tx, params.tenant, {
          ...set,
          quotas: withPatch(set.quotas, body.quotas),
          rate_limits: withPatch(set.rate_limits, body.rate_limits),
        }),
      );
      return tenantView(call, params.tenant);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/quotas",
    summary: "Get this tenant's quotas, with their use, and its rate limits",
    handle: (call) => tenantView(call, call.tenant),
  }),
  route({
    method: "POST",
    path: "/drover/v1/quotas",
    summary: "Set the quotas of each end user who has no exception",
    body: endUserDefaultsUpdate,
    async handle(call) {
      const { tenant, body } = call;
      await changeTerms(call, tenant, (tx, set) => {
        requireGiven(call, set, body.end_user_quotas, "end_user_quotas");
        const end_user_quotas = withPatch(set.end_user_quotas, body.end_user_quotas);
        return saveTenantTerms(tx, tenant, { ...set, end_user_quotas });
      });
      return tenantView(call, tenant);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/quotas/end_users",
    summary: "List end users' quotas, with their use",
    query: z.strictObject({ limit: pageSize(limits.pageSizeMax, 20), page: cursor({ after: field.endUser }) }),
    async handle(call) {
      const { limit, page } = call.query;
      const names = await listEndUsers(call.store, call.tenant, page?.after ?? "", limit + 1);
      const data: EndUserQuotas[] = [];
      for (const name of names.slice(0, limit)) data.push(await endUserView(call, name));
      return { data, next_page: names.length > limit ? encodeCursor({ after: names[limit - 1] }) : null };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/quotas/end_users/:end_user",
    summary: "Get an end user's quotas, with their use",
    handle: async (call) => endUserView(call, endUserIn(call.params)),
  }),
  route({
    method: "POST",
    path: "/drover/v1/quotas/end_users/:end_user",
    summary: "Give an end user quotas of their own",
    body: endUserQuotasUpdate,
    async handle(call) {
      const { tenant, body } = call;
      const endUser = endUserIn(call.params);
      await changeTerms(call, tenant, async (tx, set) => {
        requireGiven(call, set, body.quotas, "quotas");
        await saveException(tx, tenant, endUser, withPatch(await findException(tx, tenant, endUser), body.quotas));
      });
      return endUserView(call, endUser);
    },
  }),
];
