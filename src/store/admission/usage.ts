import { sql } from "kysely";
import { limits } from "../../protocol/limits.ts";
import { type Holder, monthOf, type Usage } from "../../protocol/quotas.ts";
import type { Counted } from "../audit/rollups.ts";
import { lockName } from "../locks.ts";
import type { Reader, Store, Transaction } from "../store.ts";
import type { Amounts } from "../tables/admission.ts";

/** What each tenant and end user has used. Triggers note each change (see migration 024), and a job folds those into totals. */

const wholeTenant = "";
const kinds = ["sessions", "sandboxes", "storage_bytes"] as const;

/** With no end user, the whole tenant's. One statement sees one moment, so a fold cannot hide a change from it. */
export async function usageOf({ db }: Reader, { tenant, end_user }: Holder, now: number): Promise<Usage> {
  const key = { tenant, end_user: end_user ?? wholeTenant };
  const total = db.selectFrom("usage").select(kinds);
  const changes = db.selectFrom("usage_changes").select(kinds);
  const spend = db.selectFrom("spend").select("microcents");
  const all = total
    .where((row) => row.and(key))
    .unionAll(changes.where((row) => row.and(end_user === null ? { tenant } : key)));
  const { microcents, ...held } = await db
    .selectFrom(all.as("parts"))
    .select(kinds.map((kind) => sql<number>`cast(coalesce(sum(${sql.ref(kind)}), 0) as bigint)`.as(kind)))
    .select(spend.where((row) => row.and({ ...key, month: monthOf(now) })).as("microcents"))
    .executeTakeFirstOrThrow();
  return { ...held, spend_cents: (microcents ?? 0) / 1e6 };
}

/** Spend is taken from the logs with the audit trail, under that trail's lock. Nothing ever takes it back. */
export async function addSpend({ db }: Transaction, holder: Holder, counted: readonly Counted[]): Promise<void> {
  const month = monthOf(counted.at(-1)?.at ?? 0);
  const microcents = counted.reduce((sum, { at, tally }) => sum + (at >= month ? (tally.microcents ?? 0) : 0), 0);
  if (microcents === 0) return;
  await db
    .insertInto("spend")
    .values(payersOf(holder).map((end_user) => ({ tenant: holder.tenant, end_user, month, microcents })))
    .onConflict((conflict) =>
      conflict
        .columns(["tenant", "end_user"])
        .doUpdateSet({
          month,
          microcents: sql`excluded.microcents + case when spend.month = excluded.month then spend.microcents else 0 end`,
        })
        .where("spend.month", "<=", month),
    )
    .execute();
}

function payersOf({ end_user }: Holder): string[] {
  return end_user === null ? [wholeTenant] : [wholeTenant, end_user];
}

/** Folds the changes that there are now. Those that come meanwhile are left, so it ends however busy the tenants are. */
export async function foldUsage(store: Store): Promise<void> {
  const last = await store.db.selectFrom("usage_changes").select("n").orderBy("n", "desc").limit(1).executeTakeFirst();
  for (let isMore = !!last; last && isMore; ) isMore = await store.transaction((tx) => foldBatch(tx, last.n));
}

async function foldBatch(tx: Transaction, through: number): Promise<boolean> {
  await lockTotals(tx);
  const { db } = tx;
  const batch = db.selectFrom("usage_changes").select("n").where("n", "<=", through).orderBy("n");
  const changes = await db
    .deleteFrom("usage_changes")
    .where("n", "in", batch.limit(limits.usageFoldRows))
    .returningAll()
    .execute();
  const sums = new Map<string, Amounts & { tenant: string; end_user: string }>();
  for (const change of changes) {
    for (const end_user of payersOf(change)) {
      const { tenant } = change;
      const sum = sums.get(`${tenant} ${end_user}`) ?? {
        tenant,
        end_user,
        sessions: 0,
        sandboxes: 0,
        storage_bytes: 0,
      };
      for (const kind of kinds) sum[kind] += change[kind];
      sums.set(`${tenant} ${end_user}`, sum);
    }
  }
  if (sums.size === 0) return false;
  const added = Object.fromEntries(kinds.map((kind) => [kind, sql.raw<number>(`usage.${kind} + excluded.${kind}`)]));
  await db
    .insertInto("usage")
    .values([...sums.values()])
    .onConflict((conflict) => conflict.columns(["tenant", "end_user"]).doUpdateSet(added))
    .execute();
  return changes.length === limits.usageFoldRows;
}

/** Two that wrote totals side by side could each wait for a row of the other's. */
function lockTotals(tx: Transaction): Promise<void> {
  return lockName(tx, "usage");
}

/** Takes an end user's name out of the accounts. What they have spent, and what stays stored, is still the tenant's. */
export async function eraseUsageOf(tx: Transaction, tenant: string, end_user: string): Promise<void> {
  await lockTotals(tx);
  const theirs = { tenant, end_user };
  for (const table of ["segments", "usage_changes"] as const) {
    const query = tx.db.updateTable(table).set({ end_user: null });
    await query.where((row) => row.and(theirs)).execute();
  }
  for (const table of ["usage", "spend", "end_user_quotas"] as const) {
    const query = tx.db.deleteFrom(table);
    await query.where((row) => row.and(theirs)).execute();
  }
}

/** Those who have used anything or have an exception, by name. */
export async function listEndUsers({ db }: Reader, tenant: string, after: string, limit: number): Promise<string[]> {
  const namesIn = (table: "usage" | "usage_changes" | "end_user_quotas") =>
    db.selectFrom(table).select("end_user").where("tenant", "=", tenant).where("end_user", ">", after);
  const all = namesIn("usage").union(namesIn("usage_changes")).union(namesIn("end_user_quotas"));
  return (await all.orderBy("end_user").limit(limit).execute()).flatMap(({ end_user }) => end_user ?? []);
}
