/** @module-tag slow */
import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { newId, sessionKey } from "../../src/protocol/ids.ts";
import { limits } from "../../src/protocol/limits.ts";
import type { Hint } from "../../src/store/news/hints.ts";
import { News } from "../../src/store/news/news.ts";
import { awaitPostgres, openPostgres } from "../../src/store/postgres/database.ts";
import { masterIdOf } from "../../src/vault/master-key.ts";
import { answerRollCalls, hostsLacking } from "../../src/vault/roll-call.ts";
import { entryAt, expectPace, roughly, sizesOf, stopwatch, storeOn } from "../limits/in-process.ts";
import { edge, times } from "../limits/support.ts";
import { lowering } from "../support/lowered.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { Line } from "./line.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

/** A node that says and hears only what a test has it. */
async function bareNode(url: string) {
  const database = openPostgres(url);
  const news = await News.over(database.wire);
  return {
    news,
    wire: database.wire,
    hears(topic: string) {
      const heard: unknown[] = [];
      news.topic(topic).on((value) => void heard.push(value));
      return heard;
    },
    [Symbol.asyncDispose]: () => (news.close(), database.close()),
  };
}

/** Resolves once `to` has heard all that `from` has sent. A mark may overtake what leaves with it, so there are two. */
async function delivered(from: News, to: News): Promise<void> {
  for (const mark of ["first mark", "second mark"]) {
    const heard = Promise.withResolvers();
    using _ = to.topic(mark).on(heard.resolve);
    from.topic(mark).tellOthers(null);
    await heard.promise;
  }
}

const anySession = (tenant = "default") => ({ tenant, id: newId("sesn") });

describe.concurrent("intervals", () => {
  test("followRenewMs: a node that reminds the others goes on hearing, and one that does not is forgotten", async () => {
    const url = await postgres.newDatabase();
    await using writer = await storeOn(openPostgres(url));
    const start = performance.now();
    await using reader = await storeOn(openPostgres(url));
    await using silent = await bareNode(url);
    const [session, reminders, previews] = [anySession(), [] as number[], [] as Hint[]];
    const hints = silent.hears("hint");
    using _ = reader.hints.subscribe(session, (hint) => hint.type === "preview" && previews.push(hint));
    await delivered(reader.news, silent.news);
    silent.news.topic("follows").on(() => void reminders.push(performance.now()));
    const elapsed = stopwatch();
    silent.news.topic<string[]>("follows").tellOthers([sessionKey(session)]);
    await delivered(silent.news, writer.news);

    let sent = 0;
    for (; hints.length === sent; sent++) {
      await setTimeout(500);
      writer.hints.publish(session, { type: "preview", n: sent } as Hint);
      await Promise.all([silent, reader].map(({ news }) => delivered(writer.news, news)));
    }
    expect(elapsed()).toBeGreaterThan(3 * limits.followRenewMs);
    expect(previews).toHaveLength(sent);
    expectPace(reminders, start, limits.followRenewMs);
  });

  test("newsPingMs, postgresConnectMs: a ping that gets no answer ends a connection, and the gap is told", async () => {
    const url = await postgres.newDatabase();
    using line = await Line.to(url);
    const pings = line.timesOf(Buffer.from("Q\0\0\0\x05\0"));
    const start = performance.now();
    await using node = await bareNode(line.url);
    const gap = new Promise((resolve) => node.news.onGap(() => resolve(line.dialled.length)));
    await until(() => pings.length >= 2);
    const elapsed = stopwatch();
    line.passes = () => line.dialled.length > 1;
    expect(await gap).toBe(2);
    expect(elapsed()).toBeGreaterThan(roughly(limits.postgresConnectMs));
    expectPace(pings, start, limits.newsPingMs);
    await using other = await bareNode(url);
    await delivered(other.news, node.news);
  });

  test("newsReconnectMs: a node keeps trying at that pace, for news and at its start", async () => {
    using line = await Line.to(await postgres.newDatabase());
    const expectTries = async (extra: number, begin: () => Promise<unknown>) => {
      const start = performance.now();
      line.cut();
      line.dialled.length = 0;
      const connecting = begin();
      await until(() => line.dialled.length > 5);
      line.isCut = false;
      await connecting;
      expectPace(line.dialled, start, limits.newsReconnectMs, extra);
    };
    await expectTries(1, () => awaitPostgres(line.url, () => {}));
    await using node = await bareNode(line.url);
    await expectTries(0, () => new Promise<void>((resolve) => node.news.onGap(resolve)));
  });

  test("followLookMs, followLagMs: a node finds how far a log has come, and holds that back a while", async () => {
    using line = await Line.to(await postgres.newDatabase());
    const start = performance.now();
    await using store = await storeOn(openPostgres(line.url));
    const session = await newSession(store);
    const [looks, told] = [line.timesOf(`{"${session.id}"}`), [] as (Hint & { at: number })[]];
    using _ = store.hints.subscribe(session, (hint) => void told.push({ ...hint, at: performance.now() }));
    await until(() => told.length > 3);
    expectPace(looks, start, limits.followLookMs);
    for (const [index, { at, ...hint }] of told.entries()) {
      expect(hint).toEqual({ type: "reached", seq: 1 });
      expect(at - looks[index]).toBeGreaterThan(roughly(limits.followLagMs));
    }
  });

  test("cacheLookMs: what a node holds in memory is read again, though nobody tells it to", async () => {
    await using node = await bareNode(await postgres.newDatabase());
    const [start, readings] = [performance.now(), [] as number[]];
    node.news.keepFresh("blocks", async () => void readings.push(performance.now()));
    await until(() => readings.length >= 2);
    expectPace(readings, start, limits.cacheLookMs);
  });
});

test("rollCallMs: a node that lacks the key is heard of if it answers in time", async () => {
  const url = await postgres.newDatabase();
  await using asker = await bareNode(url);
  await using other = await bareNode(url);
  const read = () => setTimeout(3 * realMs, { current: randomBytes(32), next: undefined });
  const [realMs, id] = [limits.rollCallMs, masterIdOf(randomBytes(32))];
  answerRollCalls(other.news, { read } as never);
  expect(await hostsLacking(asker.news, id)).toEqual([]);
  using _ = lowering({ rollCallMs: 10 * realMs });
  expect(await hostsLacking(asker.news, id)).toEqual([hostname()]);
});

test("newsWaitingMax: that many items arrive in order, time after time, and one more is lost", async () => {
  const url = await postgres.newDatabase();
  await using sender = await bareNode(url);
  await using hearer = await bareNode(url);
  const heard = hearer.hears("n");
  const all = times(limits.newsWaitingMax, (n) => n);
  for (let round = 0; round < 10; round++) {
    expect([...all, -1].filter((n) => !sender.wire?.send(["n", n]))).toEqual([-1]);
    await until(() => heard.length >= all.length);
    await delivered(sender.news, hearer.news);
    expect(heard.splice(0)).toEqual(all);
  }
});

test("followedPerMessageMax: reminders name each session once, however long its tenant's id is", async () => {
  const url = await postgres.newDatabase();
  const max = limits.followedPerMessageMax;
  using _ = lowering({ followRenewMs: 3_600_000 });
  for (const count of sizesOf(max)) {
    await using store = await storeOn(openPostgres(url));
    const sessions = times(count, () => anySession("t".repeat(32)));
    for (const session of sessions) store.hints.subscribe(session, () => {});
    await using newcomer = await bareNode(url);
    await delivered(store.news, newcomer.news);
    const reminders = newcomer.hears("follows") as string[][];
    newcomer.news.topic("arrived").tellOthers(null);
    await delivered(newcomer.news, store.news);
    await delivered(store.news, newcomer.news);
    expect([reminders.length, reminders.flat()]).toEqual([Math.ceil(count / max), sessions.map(sessionKey)]);
  }
});

edge("positionsRememberedMax", "a new follower is told those of the latest sessions", async (count) => {
  const url = await postgres.newDatabase();
  await using writer = await storeOn(openPostgres(url));
  await using follower = await bareNode(url);
  const hints = follower.hears("hint");
  const sessions = times(count, () => anySession());
  for (const session of sessions) writer.hints.publish(session, { type: "appended", entries: [entryAt(7)] } as Hint);
  const keys = sessions.map(sessionKey);
  for (const key of keys) follower.news.topic<string[]>("follows").tellOthers([key]);
  await delivered(follower.news, writer.news);
  await delivered(writer.news, follower.news);
  expect(hints).toEqual(keys.slice(-limits.positionsRememberedMax).map((key) => [key, { type: "reached", seq: 7 }]));
});
