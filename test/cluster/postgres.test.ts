import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import { afterAll, beforeAll, test } from "vitest";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { toApiError } from "../../src/api/refusal.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { limits } from "../../src/protocol/limits.ts";
import { migrate, migrations } from "../../src/store/migrate.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { collectSegments, hold, letGo, loosen } from "../../src/store/sandboxes/trees.ts";
import { type Reader, Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { Line } from "./line.ts";

let postgres: Postgres;
let url: string;
beforeAll(async () => {
  postgres = await startPostgres();
  url = await postgres.newDatabase();
  await using store = await open(url);
  await sql`create table counters (name text primary key, n integer not null)`.execute(store.db);
});
afterAll(() => postgres.stop());

async function open(address: string, connections?: number) {
  const store = await Store.open(openPostgres(address, { connections }), folderBlobs(scratchFolder()));
  return Object.assign(store, { [Symbol.asyncDispose]: () => store.close() });
}

const add = ({ db }: Reader, name: string) =>
  sql`insert into counters values (${name}, 1) on conflict (name) do update set n = counters.n + 1`.execute(db);
const count = async ({ db }: Reader, name: string) =>
  (await sql<{ n: number }>`select n from counters where name = ${name}`.execute(db)).rows[0]?.n ?? 0;
const times = <T>(length: number, work: (index: number) => Promise<T>) =>
  Promise.all(Array.from({ length }, (_, index) => work(index)));

test.concurrent("transactions that also read outside themselves do not deadlock the smallest pool", async ({
  expect,
}) => {
  await using store = await open(url, 2);
  await times(20, () => store.transaction((tx) => add(tx, "reading").then(() => count(store, "reading"))));
  expect(await count(store, "reading")).toBe(20);
  expect(store.pools().writes).toEqual({ max: 1, open: 1, busy: 0, waiting: 0 });
});

test.concurrent("the loser of a deadlock runs again, and announces once", async ({ expect }) => {
  await using store = await open(url);
  const announced: number[] = [];
  let begun = 0;
  await times(2, (index) =>
    store.transaction(async (tx) => {
      tx.afterCommit(() => announced.push(index));
      await add(tx, `deadlock ${index}`);
      begun++;
      await until(() => begun >= 2);
      await add(tx, `deadlock ${1 - index}`);
    }),
  );
  expect([begun, announced.sort(), await count(store, "deadlock 0")]).toEqual([3, [0, 1], 2]);
});

test.concurrent("a node that falls silent loses its lock, and is not handed it again by its other transactions", async ({
  expect,
}) => {
  let isSilent = false;
  using line = await Line.to(url, { passes: () => !isSilent });
  await using silent = await open(line.url);
  await using other = await open(url);
  const thaw = Promise.withResolvers<void>();
  // One after another, these would keep the lock for longer than anyone waits.
  const stuck = Array.from({ length: 9 }, () => silent.transaction((tx) => add(tx, "silent").then(() => thaw.promise)));
  const outcomes = Promise.allSettled(stuck);
  const waiting = sql`select from pg_stat_activity where wait_event_type = 'Lock' and query like '%counters%'`;
  await until(async () => (await waiting.execute(other.db)).rows.length >= 8);
  isSilent = true;
  await other.transaction((tx) => add(tx, "silent"));
  line[Symbol.dispose]();
  thaw.resolve();
  expect(new Set((await outcomes).map(({ status }) => status))).toEqual(new Set(["rejected"]));
  expect(await count(other, "silent")).toBe(1);
});

test.concurrent("transactions that wait for something else live on, but leave half the pool to others", async ({
  expect,
}) => {
  await using store = await open(url, 8);
  const slow = times(4, (index) =>
    store
      .transaction((tx) => add(tx, `slow ${index}`).then(() => setTimeout(limits.postgresSilenceMs + 2000, "kept")))
      .catch((error: unknown) => toApiError(error).code),
  );
  expect(await Promise.race([slow, store.transaction((tx) => add(tx, "quick")).then(() => "quick")])).toBe("quick");
  const outcomes = await slow;
  expect(await times(4, (index) => count(store, `slow ${index}`))).toEqual(outcomes.map((each) => +(each === "kept")));
  expect(outcomes.sort()).toEqual(["kept", "kept", "unavailable", "unavailable"]);
});

test.concurrent("a commit whose answer is lost is not made again, and its client is told to look", async ({
  expect,
}) => {
  let cutsAt = "nothing yet";
  using line = await Line.to(url);
  line.passes = (packet, node) => {
    if (packet.includes(cutsAt)) node.destroy();
    return true;
  };
  await using store = await open(line.url);
  const refusalOf = (work: Promise<unknown>) => work.then(() => {}, toApiError);
  for (const [at, how, code, total] of [
    ["counters", "transaction", "unavailable", 0],
    ["commit\0", "transaction", "outcome_unknown", 1],
    ["counters", "statement", "outcome_unknown", 2],
  ] as const) {
    cutsAt = at;
    expect(await refusalOf(store[how]((tx) => add(tx, "cut")))).toMatchObject({ status: 503, code });
    cutsAt = "nothing more";
    await expect.poll(() => count(store, "cut"), { timeout: 20_000 }).toBe(total);
  }
});

test.concurrent("nodes that start together migrate once, with no limit on time, beside a node of the last version", async ({
  expect,
}) => {
  const address = await postgres.newDatabase();
  await using old = await open(address, 2);
  const read = ({ db }: Reader) => db.selectFrom("tenants").selectAll().where("id", "=", "none").execute();
  const both = () => Promise.all([read(old), old.transaction(read)]);
  await times(10, both);
  const next = [
    "alter table tenants add column more text",
    "create table seen as select current_setting('statement_timeout') as limit",
  ];
  await times(3, async () => {
    const database = openPostgres(address);
    await migrate(database, [...migrations, next]).finally(() => database.close());
  });
  expect((await sql`select * from seen`.execute(old.db)).rows).toEqual([{ limit: "0" }]);
  expect(await both(), "statements that were prepared before").toEqual([[], []]);
});

test.concurrent("a segment is collected though its last hold goes just as the collector looks", async ({ expect }) => {
  await using store = await open(url);
  const segment = { tenant: "t", segment: "a".repeat(64) };
  await store.transaction(async (tx) => {
    await tx.db.insertInto("segments").values({ tenant: "t", digest: segment.segment, previous: null }).execute();
    await hold(tx, { tenant: "t", holder: "h" }, { image: { segment: segment.segment, changes: 1 } });
    await loosen(tx, [segment], 0);
  });
  let collecting: Promise<boolean> | undefined;
  await store.transaction(async (tx) => {
    await letGo(tx, "t", "h");
    collecting = collectSegments(store, Date.now());
    const waiting = sql`select from pg_stat_activity where wait_event_type = 'Lock' and query like '%"segments"%'`;
    await until(async () => (await waiting.execute(store.db)).rows.length > 0);
  });
  await collecting;
  await collectSegments(store, Date.now());
  expect(await store.db.selectFrom("segments").selectAll().execute()).toEqual([]);
});
