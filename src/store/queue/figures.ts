import assert from "node:assert";
import { type Priority, priorities, type TurnCounts, type TurnFigures } from "../../protocol/cluster.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Reader, Store } from "../store.ts";
import { type Brains, rankOf, resumedRank, type Turn } from "./queue.ts";

export interface DueSession extends SessionRef {
  readonly due_at: number;
  readonly node_id: string | null;
  readonly priority: Priority;
}

/** For a session that is found in the store. One that names a node was under way there. */
export function turnOf({ tenant, id, due_at, node_id, priority }: DueSession): Turn {
  return { session: { tenant, id }, dueAt: due_at, rank: node_id ? resumedRank : rankOf(priority) };
}

/** Sessions that want a brain, now or later, soonest first. */
export function listDue({ db }: Reader, limit: number): Promise<DueSession[]> {
  return db
    .selectFrom("sessions")
    .select(["tenant", "id", "due_at", "node_id", "priority"])
    .where("due_at", "is not", null)
    .orderBy("due_at")
    .limit(limit)
    .$narrowType<{ due_at: number }>()
    .execute();
}

/** Turns that are alike. */
export interface Tally {
  readonly tenant: string;
  readonly priority: Priority;
  /** Null for those that wait, as do those whose node is gone. */
  readonly node: string | null;
  readonly count: number;
  readonly since: number;
}

/** The turns that have a slot or want one, but for those of the sessions that are `leftOut`. */
export async function tallyTurns(
  { db }: Pick<Reader, "db">,
  { ids }: Brains,
  now: number,
  leftOut: readonly string[] = [],
): Promise<Tally[]> {
  const rows = await db
    .selectFrom("sessions")
    .select(({ fn }) => [fn.countAll<number>().as("count"), fn.min<number>("due_at").as("since")])
    .select(["tenant", "priority", "node_id"])
    .where("due_at", "<=", now)
    .where((row) => row.or([row("is_delegating", "=", 0), row("node_id", "is", null)]))
    .$if(leftOut.length > 0, (query) => query.where("id", "not in", leftOut))
    // The tenant is not first, or SQLite would read every session in the order of the primary key.
    .groupBy(["priority", "node_id", "tenant"])
    .execute();
  return rows.map(({ node_id, ...row }) => ({ ...row, node: ids.find((id) => id === node_id) ?? null }));
}

export function countsOf(tallies: readonly Tally[], now: number): TurnCounts {
  const count = (some: readonly Tally[]) => some.reduce((sum, tally) => sum + tally.count, 0);
  const waiting = tallies.filter(({ node }) => node === null);
  return {
    waiting: count(waiting),
    running: count(tallies) - count(waiting),
    oldest_wait_ms: waiting.reduce((longest, { since }) => Math.max(longest, now - since), 0),
  };
}

export function countsByTenant(tallies: readonly Tally[], now: number) {
  const groups = Map.groupBy(tallies, ({ tenant }) => tenant);
  return Array.from(groups, ([tenant, own]) => ({ tenant, ...countsOf(own, now) }));
}

/** Of the whole installation. */
export async function turnFigures(store: Store, now: number): Promise<TurnFigures> {
  const { brains, bounds } = store.queue ?? assert.fail("a server's store has a queue");
  const tallies = await tallyTurns(store, brains, now);
  const having = (priority: Priority) => tallies.filter((tally) => tally.priority === priority);
  const byPriority = priorities.map((priority) => [priority, countsOf(having(priority), now)]);
  return {
    ...countsOf(tallies, now),
    slots: brains.slots,
    waiting_max: bounds.waitingMax,
    tenant_waiting_max: bounds.tenantWaitingMax,
    tenant_running_max: bounds.tenantRunningMax,
    by_priority: Object.fromEntries(byPriority) as TurnFigures["by_priority"],
    by_tenant: countsByTenant(tallies, now).sort((a, b) => b.running + b.waiting - a.running - a.waiting),
  };
}
