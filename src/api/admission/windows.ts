import { CompiledQuery } from "kysely";
import type { RateLimiterAbstract } from "rate-limiter-flexible";
import type { Store } from "../../store/store.ts";

/** Counts a request in its bucket's minute. If that is full, it returns how long the minute still lasts. */
export type Windows = (bucket: string, perMinute: number) => Promise<number | undefined>;

/** In memory on one machine, and in PostgreSQL in a cluster. */
export function openWindows(store: Store): Windows {
  let counter: Promise<RateLimiterAbstract> | undefined;
  return async (bucket, perMinute) => {
    counter ??= counterOf(store);
    // A limit that is changed begins a new minute.
    const { consumedPoints, msBeforeNext } = await (await counter).consume(`${perMinute} ${bucket}`);
    return consumedPoints > perMinute ? msBeforeNext : undefined;
  };
}

/** It refuses nothing itself: tenants choose their keys' rates, and a limiter for each would be unbounded. */
async function counterOf({ db, news }: Store): Promise<RateLimiterAbstract> {
  const { RateLimiterMemory, RateLimiterPostgres } = await import("rate-limiter-flexible");
  const options = { points: Number.MAX_SAFE_INTEGER, duration: 60, keyPrefix: "" };
  if (!news.isShared) return new RateLimiterMemory(options);
  const query = ({ text, values }: { text: string; values: unknown[] }) =>
    db.executeQuery(CompiledQuery.raw(text, values));
  const table = { storeType: "pool", tableName: "rate_windows", tableCreated: true };
  return new RateLimiterPostgres({ ...options, ...table, storeClient: { query } });
}
