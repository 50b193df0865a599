import type { TenantPolicy } from "../protocol/interception.ts";
import type { Reader, Transaction } from "./store.ts";

export interface Policies {
  /** It reads no store, and gives the same object until the policy changes. */
  of(tenant: string): TenantPolicy;
  /** Takes effect when the transaction commits. */
  update(tx: Transaction, tenant: string, changes: Partial<TenantPolicy>): Promise<TenantPolicy>;
}

export const usualPolicy: TenantPolicy = { mandatory_interceptors: [], skill_findings: "warn" };

export async function loadPolicies({ db }: Reader): Promise<Policies> {
  const rows = await db.selectFrom("tenant_policies").selectAll().execute();
  const known = new Map(rows.map(({ tenant, policy }) => [tenant, JSON.parse(policy) as TenantPolicy]));
  return {
    of: (tenant) => known.get(tenant) ?? usualPolicy,

    async update(tx, tenant, changes) {
      // An update that changes nothing locks the row, and returns what another transaction has just written.
      const before = await tx.db
        .insertInto("tenant_policies")
        .values({ tenant, policy: JSON.stringify(usualPolicy) })
        .onConflict((conflict) => conflict.column("tenant").doUpdateSet({ tenant }))
        .returning("policy")
        .executeTakeFirstOrThrow();
      const after = { ...(JSON.parse(before.policy) as TenantPolicy), ...changes };
      await tx.db
        .updateTable("tenant_policies")
        .set({ policy: JSON.stringify(after) })
        .where("tenant", "=", tenant)
        .execute();
      tx.afterCommit(() => known.set(tenant, after));
      return after;
    },
  };
}
