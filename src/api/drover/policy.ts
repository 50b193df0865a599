import type { Interceptors } from "../../interceptors/interceptors.ts";
import { invalid } from "../../protocol/errors.ts";
import { policyUpdate, type TenantPolicy } from "../../protocol/interception.ts";
import { route } from "../route.ts";

function policyView(policy: TenantPolicy, { offer }: Interceptors) {
  return { type: "policy", ...policy, server: offer };
}

export const policyRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/policy",
    summary: "Get the tenant's policy",
    handle: async ({ interceptors, tenant }) => policyView(interceptors.policies.of(tenant), interceptors),
  }),
  route({
    method: "POST",
    path: "/drover/v1/policy",
    summary: "Set the tenant's policy",
    body: policyUpdate,
    async change({ interceptors, tenant, body }, tx) {
      const names = body.mandatory_interceptors && [...new Set(body.mandatory_interceptors)];
      const objection = interceptors.objection(Object.fromEntries((names ?? []).map((name) => [name, true])));
      if (objection) throw invalid(`mandatory_interceptors: ${objection}`);
      const changes = { ...body, ...(names && { mandatory_interceptors: names }) };
      return policyView(await interceptors.policies.update(tx, tenant, changes), interceptors);
    },
  }),
];
