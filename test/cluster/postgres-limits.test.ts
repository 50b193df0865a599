/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { toApiError } from "../../src/api/refusal.ts";
import { limits } from "../../src/protocol/limits.ts";
import { outlastingOutage } from "../../src/server/outages.ts";
import { Claim } from "../../src/store/claim.ts";
import { Follower } from "../../src/store/news/follower.ts";
import { awaitPostgres, openPostgres } from "../../src/store/postgres/database.ts";
import type { Db } from "../../src/store/schema.ts";
import { closing, expectAppendsGrouped, expectPace, roughly, stopwatch, storeOn } from "../limits/in-process.ts";
import { deadline, edge, times } from "../limits/support.ts";
import { type Lowered, lowering } from "../support/lowered.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { Line } from "./line.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

/** It reads its limits as it opens, so tests that run beside this one keep the real ones. */
function open(url = postgres.url, connections?: number, lowered: Lowered = {}) {
  using _ = lowering(lowered);
  return closing(openPostgres(url, { connections }));
}

/** Its connections are all for queries. */
const storeWithoutNews = (url: string) => storeOn({ ...openPostgres(url), wire: undefined });

const pidOf = async (db: Db) => (await sql<{ pid: number }>`select pg_backend_pid() as pid`.execute(db)).rows[0].pid;
const lock = (db: Db, key: number) => sql`select pg_advisory_xact_lock(${key})`.execute(db);

async function holding(key: number) {
  const client = new pg.Client(postgres.url);
  await client.connect();
  await client.query("select pg_advisory_lock($1)", [key]);
  return { release: () => client.end(), [Symbol.asyncDispose]: () => client.end() };
}

describe.concurrent("waits", () => {
  deadline("postgresStartWaitMs", /^\["up","up"\]$/, /^\["gave up","gave up"\]$/, async (waitMs) => {
    using line = await Line.to(postgres.url, { isCut: true });
    using _ = globalThis.setTimeout(() => (line.isCut = false), waitMs);
    await using database = open(line.url);
    const say = () => {};
    const outcomes = await Promise.allSettled([
      awaitPostgres(line.url, say),
      outlastingOutage(() => pidOf(database.reader), say),
    ]);
    return outcomes.map(({ status }) => (status === "fulfilled" ? "up" : "gave up"));
  });

  deadline("postgresAnswerMs", /^\d+$/, /out of reach/, async (waitMs) => {
    using line = await Line.to(postgres.url);
    line.passes = (packet) => !packet.includes("pg_backend_pid") || setTimeout(waitMs, true);
    await using database = open(line.url);
    return await pidOf(database.reader);
  });

  deadline("databaseWaitMs", /slept/, /too busy/, async (waitMs) => {
    await using database = open();
    return await sql`select pg_sleep(${waitMs / 1000}) as slept`.execute(database.reader);
  });

  test("postgresConnectionIdleMs: an unused connection is kept for that long, and then closed", async () => {
    await using database = open();
    const elapsed = stopwatch();
    await pidOf(database.reader);
    await until(() => database.pools().reads.open === 0, 200_000, 100);
    expect(elapsed()).toBeGreaterThan(roughly(limits.postgresConnectionIdleMs));
  });

  test("postgresLockWaitMs: a transaction runs again after each such wait, until the lock comes or its time is up", async () => {
    await using database = open();
    await using brief = await holding(1);
    await using _ = await holding(2);
    const [start, runs] = [performance.now(), [] as number[]];
    await database.write(async (db) => {
      if (runs.push(performance.now()) === 3) await brief.release();
      await lock(db, 1);
    });
    expectPace(runs, start, limits.postgresLockWaitMs, 1);

    const elapsed = stopwatch();
    await expect(database.write((db) => lock(db, 2))).rejects.toThrow("too busy");
    expect(elapsed()).toBeGreaterThan(roughly(limits.databaseWaitMs));
  });

  describe("for a new connection", () =>
    deadline("postgresConnectMs", /^\d+$/, /out of reach/, async (waitMs) => {
      const answering = setTimeout(waitMs, true);
      using line = await Line.to(postgres.url, { passes: () => answering });
      await using database = open(line.url);
      return await pidOf(database.reader);
    }));

  describe("for one of the pool", () =>
    deadline("postgresConnectMs", /^\d+$/, /too busy/, async (waitMs) => {
      await using database = open(postgres.url, 2);
      const ahead = sql`select pg_sleep(${waitMs / 1000})`.execute(database.reader);
      return await pidOf(database.reader).finally(() => ahead);
    }));

  test("postgresPingMs, postgresSilenceMs: pings keep a transaction's lock, and it goes that long after the last", async () => {
    using line = await Line.to(postgres.url);
    const pings = line.timesOf(Buffer.from("Q\0\0\0\x05\0"));
    const start = performance.now();
    await using frozen = open(line.url);
    await using other = open();
    const thaw = Promise.withResolvers<void>();
    const outcome = frozen.write((db) => lock(db, 3).then(() => thaw.promise)).catch(String);
    await until(() => pings.length > (2 * limits.postgresSilenceMs) / limits.postgresPingMs);
    line.passes = () => false;
    await other.write((db) => lock(db, 3));
    expect(performance.now() - Math.max(...pings)).toBeGreaterThan(roughly(limits.postgresSilenceMs));
    expectPace(pings, start, limits.postgresPingMs);
    thaw.resolve();
    expect(await outcome).toContain("out of reach");
  });

  test("postgresConnectionLifeMs: a connection that is in use all the time is replaced at that age", async () => {
    await using database = open(postgres.url, 2, { postgresConnectionLifeMs: 3000 });
    const elapsed = stopwatch();
    const first = await pidOf(database.reader);
    await until(async () => (await pidOf(database.reader)) !== first);
    expect(elapsed()).toBeGreaterThan(roughly(3000));
  });

  test("unavailableRetryMs: in an outage a client is told to wait that long, and a stream does, and then goes on", async () => {
    using line = await Line.to(await postgres.newDatabase());
    await using store = await storeWithoutNews(line.url);
    const session = await newSession(store);
    line.cut();
    expect(await pidOf(store.db).catch(toApiError)).toMatchObject({
      retryAfterSeconds: limits.unavailableRetryMs / 1000,
    });

    line.dialled.length = 0;
    const start = performance.now();
    using follower = new Follower(store, session, 0, new AbortController().signal);
    const first = follower[Symbol.asyncIterator]().next();
    await until(() => line.dialled.length > 3);
    expectPace(line.dialled, start, limits.unavailableRetryMs, 1);
    line.isCut = false;
    expect((await first).value).toMatchObject({ entries: [{ seq: 1 }] });
  });
});

test("storeRetryMs, storeRetryForMs: a brain tries again until the store is back, or its time is up", async () => {
  using line = await Line.to(await postgres.newDatabase());
  await using store = await storeWithoutNews(line.url);
  const { claim } = await Claim.take(store, await newSession(store), { signal: new AbortController().signal });
  line.cut();
  line.dialled.length = 0;
  const start = performance.now();
  const looking = claim.newItems();
  await until(() => line.dialled.length > 5);
  expectPace(line.dialled, start, limits.storeRetryMs, 1);
  line.isCut = false;
  expect(await looking).toEqual([]);

  using _ = lowering({ storeRetryForMs: 2000 });
  line.cut();
  const elapsed = stopwatch();
  await expect(claim.newItems()).rejects.toThrow("out of reach");
  expect(elapsed()).toBeGreaterThan(2000);
});

test("databaseConnections: ten times as many reads and transactions share that many", async () => {
  await using database = open();
  const both = () => [pidOf(database.reader), database.write(pidOf)];
  const pids = await Promise.all(times(5 * limits.databaseConnections, both).flat());
  expect(new Set(pids).size).toBe(limits.databaseConnections);
});

edge("transactionAttemptsMax", "a transaction that needs one more run fails", async (needed, isPast) => {
  await using database = open();
  let runs = 0;
  const outcome = await database
    .write(async (db) => {
      if (++runs < needed) await sql`do $$ begin raise serialization_failure; end $$`.execute(db);
    })
    .catch(({ code }) => code);
  expect([runs, outcome]).toEqual([limits.transactionAttemptsMax, isPast ? "40001" : undefined]);
});

/** Runs a statement often enough to have it prepared. */
async function repeat(db: Db, text: string, value: number): Promise<void> {
  const query = sql`${sql.raw(text)}${value}::int as n`.compile(db);
  const results = await Promise.all(times(6, () => db.executeQuery(query)));
  expect(results.flatMap(({ rows }) => rows)).toEqual(times(6, () => ({ n: value })));
}

const preparedOn = async (db: Db) => (await sql`select from pg_prepared_statements`.execute(db)).rows.length;

test("preparedStatementsMax: that many are prepared, and any more run all the same", async () => {
  await using database = open(postgres.url, 2);
  const max = limits.preparedStatementsMax;
  let made = 0;
  for (const count of [max - 1, max, max + 1, 10 * max]) {
    for (; made < count; made++) await repeat(database.reader, `select /* ${made} */ `, made);
    expect(await preparedOn(database.reader)).toBe(Math.min(count, max));
  }
});

edge("preparedCharsMax", "a longer statement runs without being prepared", async (chars, isPast) => {
  await using database = open(postgres.url, 2);
  await repeat(database.reader, "select".padEnd(chars - "$1::int as n".length), 1);
  expect(await preparedOn(database.reader)).toBe(isPast ? 0 : 1);
});

test("planUsesMax: a connection forgets its plans once in that many uses", async () => {
  using line = await Line.to(postgres.url);
  const discards = line.timesOf("discard plans");
  await using database = open(line.url, 2);
  const max = limits.planUsesMax;
  let uses = 0;
  for (const count of [max - 1, max, max + 1, 10 * max]) {
    for (; uses < count; uses++) await pidOf(database.reader);
    expect(discards).toHaveLength(Math.floor(count / max));
  }
});

test("appendGroupMax: that many sessions' steps are one statement", async () => {
  await using store = await storeWithoutNews(await postgres.newDatabase());
  await expectAppendsGrouped(store);
});
