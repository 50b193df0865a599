import type { TenantPolicy } from "../../protocol/interception.ts";
import type { Store, Transaction } from "../store.ts";

export interface Policies {
  /** It reads no store, and gives the same object until the policy changes. */
  of(tenant: string): TenantPolicy;
  /** Takes effect when the transaction commits. */
  update(tx: Transaction, tenant: string, changes: Partial<TenantPolicy>): Promise<TenantPolicy>;
}

const usualPolicy: TenantPolicy = { mandatory_interceptors: [], skill_findings: "warn" };

export async function loadPolicies({ db, news }: Store): Promise<Policies> {
  const known = new Map<string, TenantPolicy>();
  /** Counts readings and updates, so that a reading never replaces what came after it began. */
  let latest = 0;

  async function read(): Promise<void> {
    const own = ++latest;
    const rows = await db.selectFrom("tenant_policies").selectAll().execute();
    if (own !== latest) return;
    for (const { tenant, policy } of rows)
      if (policy !== JSON.stringify(known.get(tenant))) known.set(tenant, JSON.parse(policy) as TenantPolicy);
  }

  await read();
  news.keepFresh("policies", read);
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
      tx.afterCommit(() => {
        latest++;
        known.set(tenant, after);
        // This node too reads again, as another's update may have been the later one.
        news.topic("policies").tell(null);
      });
      return after;
    },
  };
}
