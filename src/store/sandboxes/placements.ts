import type { SandboxRef } from "../../protocol/sandbox.ts";
import { findLocked } from "../locks.ts";
import type { Reader, Transaction } from "../store.ts";

/** Which hand has which sandbox. */

/** Stands for the local hand, whose id changes with its folder. */
export const localHand = "local";

/**
 * Locks a sandbox's row, which orders all changes of its placement and of its latest checkpoint. Returns whether it still
 * exists, and has the placement that `sandbox` names.
 */
export async function lockPlacement(tx: Transaction, sandbox: SandboxRef): Promise<boolean> {
  const { tenant, id, placement = 0 } = sandbox;
  const recorded = tx.db
    .selectFrom("sandboxes")
    .select("id")
    .where((row) => row.and({ tenant, id }));
  if (!(await findLocked(tx, recorded))) return false;
  // A statement of its own, so that it sees what the lock's last holder wrote.
  const present = await tx.db
    .selectFrom("placements")
    .select("placement")
    .where((row) => row.and({ tenant, sandbox_id: id }))
    .executeTakeFirst();
  return (present?.placement ?? 0) === placement;
}

/**
 * Ends the placement that `sandbox` names, and returns the number of the next, or nothing if another has ended it first.
 * The numbers follow the clock, so that they go on rising after a backup has been restored under hands that remember.
 */
export async function movePlacement(
  tx: Transaction,
  sandbox: SandboxRef,
  hand: string | null,
): Promise<number | undefined> {
  if (!(await lockPlacement(tx, sandbox))) return undefined;
  const next = { hand, placement: Math.max((sandbox.placement ?? 0) + 1, Date.now()) };
  await tx.db
    .insertInto("placements")
    .values({ tenant: sandbox.tenant, sandbox_id: sandbox.id, ...next })
    .onConflict((conflict) => conflict.columns(["tenant", "sandbox_id"]).doUpdateSet(next))
    .execute();
  return next.placement;
}

/** For those that the local hand was given while there could be no other. */
export async function adoptLocal({ db }: Transaction, sandboxes: readonly SandboxRef[]): Promise<void> {
  for (const { tenant, id } of sandboxes) {
    const recorded = db
      .selectFrom("sandboxes")
      .select((row) => ["tenant", "id", row.val(localHand).as("hand"), row.lit(0).as("placement")])
      .where((row) => row.and({ tenant, id }));
    await db
      .insertInto("placements")
      .columns(["tenant", "sandbox_id", "hand", "placement"])
      .expression(recorded)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

/** How many sandboxes each hand has been given, or only this one. */
export async function countPlaced({ db }: Reader, hand?: string): Promise<Map<string | null, number>> {
  const rows = await db
    .selectFrom("placements")
    .select((row) => ["hand", row.fn.countAll().as("count")])
    .where("hand", hand === undefined ? "is not" : "=", hand ?? null)
    .groupBy("hand")
    .execute();
  return new Map(rows.map((row) => [row.hand, Number(row.count)]));
}

/** Those on these hands that no running session uses, the longest unused first. */
export function listIdlest({ db }: Reader, hands: readonly string[], limit: number): Promise<SandboxRef[]> {
  return db
    .selectFrom("placements")
    .innerJoin("sandbox_users as users", (join) =>
      join.onRef("users.tenant", "=", "placements.tenant").onRef("users.sandbox_id", "=", "placements.sandbox_id"),
    )
    .innerJoin("sessions", (join) =>
      join.onRef("sessions.tenant", "=", "users.tenant").onRef("sessions.id", "=", "users.session_id"),
    )
    .select(["placements.tenant", "placements.sandbox_id as id", "placements.placement"])
    .where("placements.hand", "in", hands)
    .groupBy(["placements.tenant", "placements.sandbox_id", "placements.placement"])
    .having((row) => row.fn.countAll().filterWhere("sessions.status", "=", "running"), "=", 0)
    .orderBy((row) => row.fn.max("sessions.updated_at"))
    .limit(limit)
    .execute();
}
