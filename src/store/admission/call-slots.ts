import type { SessionRef } from "../../protocol/ids.ts";
import type { CallLimit } from "../../protocol/rules.ts";
import { lockName } from "../locks.ts";
import type { Transaction } from "../store.ts";

/** The calls that count against tools' limits. A bucket is whatever they are counted by: see `per`. */

export interface Shortage {
  readonly cause: "calls" | "spacing";
  readonly limit: CallLimit;
  /** Absent if there will never be room. */
  readonly until?: number;
}

interface Taker {
  readonly session: SessionRef;
  /** Asking again under the same name, as after a crash, takes no second slot. */
  readonly attempt: string;
  readonly now: number;
}

/** Takes a slot under every limit, or under none. */
export async function takeSlots(
  tx: Transaction,
  { session, attempt, now }: Taker,
  wanted: readonly { bucket: string; limit: CallLimit }[],
): Promise<Shortage | undefined> {
  const { db } = tx;
  const { tenant } = session;
  const buckets = [...Map.groupBy(wanted, ({ bucket }) => bucket)].sort(([a], [b]) => (a < b ? -1 : 1));
  // An empty bucket has no row to lock. In one order, so that two takers cannot wait for each other.
  for (const [bucket] of buckets) await lockName(tx, "calls", tenant, bucket);

  const shortages: Shortage[] = [];
  for (const { bucket, limit } of wanted) {
    const nthLatest = (n: number) =>
      db
        .selectFrom("call_slots")
        .select("at")
        .where("tenant", "=", tenant)
        .where("bucket", "=", bucket)
        .where("attempt", "!=", attempt)
        .orderBy("at", "desc")
        .limit(1)
        .offset(n - 1)
        .executeTakeFirst();
    const { calls, window_seconds = Infinity, spacing_ms } = limit;
    const filling = calls === 0 ? { at: Infinity } : calls && (await nthLatest(calls));
    const roomAt = filling ? filling.at + window_seconds * 1000 : 0;
    if (roomAt > now) return { cause: "calls", limit, until: roomAt === Infinity ? undefined : roomAt };
    const last = spacing_ms && (await nthLatest(1));
    if (last && last.at + spacing_ms > now) shortages.push({ cause: "spacing", limit, until: last.at + spacing_ms });
  }
  if (shortages.length > 0) return shortages.reduce((a, b) => ((b.until ?? 0) > (a.until ?? 0) ? b : a));

  for (const [bucket, its] of buckets) {
    const lifeMs = Math.max(...its.map(({ limit }) => lifeOf(limit)));
    const times = { at: now, expires_at: lifeMs === Infinity ? null : now + lifeMs };
    await db
      .insertInto("call_slots")
      .values({ tenant, bucket, attempt, session_id: its[0]?.limit.per === "session" ? session.id : null, ...times })
      .onConflict((conflict) => conflict.columns(["tenant", "bucket", "attempt"]).doUpdateSet(times))
      .execute();
  }
  return undefined;
}

function lifeOf({ calls, window_seconds = Infinity, spacing_ms = 0 }: CallLimit): number {
  return Math.max(calls === undefined ? 0 : window_seconds * 1000, spacing_ms);
}

export async function dropExpiredSlots({ db }: Transaction, now: number): Promise<void> {
  await db.deleteFrom("call_slots").where("expires_at", "<", now).execute();
}
