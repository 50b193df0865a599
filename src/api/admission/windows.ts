import { CompiledQuery } from "kysely";
import type { RateLimiterAbstract } from "rate-limiter-flexible";
import type { Store } from "../../store/store.ts";

/** Counts a request in its bucket's minute. If that is full, it returns how long the minute still lasts. */
export type Windows = (bucket: string, perMinute: number) => Promise<number | undefined>;

/** In memory on one machine, and in PostgreSQL in a cluster. */
export function openWindows(store: Store): Windows {
  const limiters = new Map<number, Promise<RateLimiterAbstract>>();
  return async (bucket, perMinute) => {
    const limiter = limiters.get(perMinute) ?? limiterOf(store, perMinute);
    limiters.set(perMinute, limiter);
    try {
      await (await limiter).consume(bucket);
      return undefined;
    } catch (refusal) {
      if (refusal instanceof Error) throw refusal;
      return (refusal as { msBeforeNext: number }).msBeforeNext;
    }
  };
}

async function limiterOf({ db, news }: Store, points: number): Promise<RateLimiterAbstract> {
  const { RateLimiterMemory, RateLimiterPostgres } = await import("rate-limiter-flexible");
  // A limit that is changed begins a new minute.
  const options = { points, duration: 60, keyPrefix: `${points}` };
  if (!news.isShared) return new RateLimiterMemory(options);
  const query = ({ text, values }: { text: string; values: unknown[] }) =>
    db.executeQuery(CompiledQuery.raw(text, values));
  return new RateLimiterPostgres({
    ...options,
    storeClient: { query },
    storeType: "pool",
    tableName: "rate_windows",
    tableCreated: true,
    // A node that has seen a bucket full does not ask again until its minute is over.
    inMemoryBlockOnConsumed: points,
  });
}
