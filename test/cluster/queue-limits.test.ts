/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { startWorker } from "../../src/memory/worker.ts";
import { limits } from "../../src/protocol/limits.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { startBoss } from "../../src/store/queue/cluster/boss.ts";
import { Leases } from "../../src/store/queue/cluster/leases.ts";
import { addDue, expectPace, roughly, sizesOf, stopwatch, storeOn } from "../limits/in-process.ts";
import { bound, times } from "../limits/support.ts";
import { lowering } from "../support/lowered.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { newSession, submit } from "../support/sessions.ts";
import { bareQueue } from "./bare-queue.ts";
import { Line } from "./line.ts";
import { query } from "./turns-support.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

const ask = async (store) => submit(store, await newSession(store), userMessage("go"));
const ago = (ms: number) => `now() - interval '${ms} milliseconds'`;

/** Rows for nodes that are like `node_test`, started after it, and were last heard from so long ago. */
async function addNodes(url: string, stem: string, count: number, silentMs: number): Promise<void> {
  const copy = (table: string, where: string, changes: string) =>
    query(
      url,
      `insert into ${table} select copy.* from ${table} original, generate_series(1, ${count}) n,
         json_populate_record(original, json_build_object(${changes})) copy where original.${where} = 'node_test'`,
    );
  const id = `'${stem}' || n`;
  await copy("nodes", "id", `'id', ${id}, 'started_at', 0`);
  const moments = `'started_on', now(), 'heartbeat_on', ${ago(silentMs)}`;
  await copy("drover_queue.instance", "name", `'id', gen_random_uuid(), 'name', ${id}, ${moments}`);
}

describe.concurrent("intervals", () => {
  test("queuePollMs, heartbeatEveryMs, queueMendEveryMs: a node that hears no news looks for work at each pace", async () => {
    const url = await postgres.newDatabase();
    using line = await Line.to(url);
    const start = performance.now();
    await using node = await bareQueue(line.url);
    const [polls, beats, mends] = ["hasSilent", "from nodes node", "sessions.due_at"].map((part) => line.timesOf(part));
    node.start();
    await until(() => mends.length > 3);
    expectPace(polls, start, limits.queuePollMs, 1);
    expectPace(beats, start, limits.heartbeatEveryMs, 2);
    expectPace(mends, start, limits.queueMendEveryMs, 1);

    await using untold = await storeOn(openPostgres(url));
    await ask(untold);
    await until(() => node.leases.length === 1);
  });

  test("queueUpkeepEveryMs, nodeListedMs: a lost node is listed for that long, and its row goes at the next upkeep", async () => {
    const url = await postgres.newDatabase();
    await using node = await bareQueue(url);
    await addNodes(url, "recent", 1, limits.nodeListedMs - 300_000);
    await addNodes(url, "old", 1, limits.nodeListedMs + 1);
    const listed = (await node.queue.nodes()).map(({ id, state }) => `${id} ${state}`);
    expect(listed.sort()).toEqual(["node_test ready", "recent1 lost"]);

    const elapsed = stopwatch();
    node.start();
    const rows = async () => (await query(url, "select id from nodes order by id")).map(({ id }) => id);
    await until(async () => (await rows()).length < 3, 200_000, 1000);
    expect(elapsed()).toBeGreaterThan(roughly(limits.queueUpkeepEveryMs));
    expect(await rows()).toEqual(["node_test", "recent1"]);
  });

  test("a node that comes back after its row has gone is listed and counted again", async () => {
    const url = await postgres.newDatabase();
    await using node = await bareQueue(url);
    await query(url, "delete from nodes");
    await until(async () => (await node.queue.nodes()).length === 1 && node.queue.brains.slots === 1);
  });

  test("indexLookMs: a cluster looks for memories to index, though no node asks", async () => {
    await using node = await bareQueue(await postgres.newDatabase());
    node.start();
    const [start, looks] = [performance.now(), [] as number[]];
    const step = async () => looks.push(performance.now()) < 0;
    await using _ = startWorker(step, expect.unreachable, (run) => node.queue.share("index", run));
    await until(() => looks.length > 0, 200_000, 100);
    expectPace(looks, start, limits.indexLookMs);
  });

  test("nodeSilentMs: a node keeps its turn while it is heard, and loses it that long after its last heartbeat", async () => {
    const url = await postgres.newDatabase();
    using line = await Line.to(url);
    await using first = await bareQueue(line.url, "first");
    first.start();
    await ask(first.store);
    await until(() => first.leases.length === 1);
    await using second = await bareQueue(url, "second");
    second.start();
    await setTimeout(1.5 * limits.nodeSilentMs);
    expect(second.leases).toEqual([]);

    line.cut();
    const job = async () => (await query(url, "select heartbeat_on, started_on from drover_queue.job"))[0];
    const { heartbeat_on } = await job();
    await until(() => second.leases.length === 1);
    expect((await job()).started_on - heartbeat_on).toBeGreaterThanOrEqual(limits.nodeSilentMs);
    await until(async () => (await second.queue.nodes()).some(({ id, state }) => id === "first" && state === "lost"));
    line.isCut = false;
    await until(() => first.leases[0].lost.aborted);
  });

  test("nodeSettleMs: a node that has just reached the database waits that long before it takes a dead one's turn", async () => {
    const url = await postgres.newDatabase();
    {
      await using dead = await bareQueue(url, "dead");
      dead.start();
      await ask(dead.store);
      await until(() => dead.leases.length === 1);
    }
    await query(url, `update drover_queue.job set heartbeat_on = ${ago(3_600_000)}`);
    const elapsed = stopwatch();
    await using node = await bareQueue(url);
    node.start();
    await until(() => node.leases.length === 1);
    expect(elapsed()).toBeGreaterThan(limits.nodeSettleMs);
  });
});

test("queueSpreadMs: a node takes its part of the turns, and the rest once the others have left them that long", async () => {
  using _ = lowering({ queueSpreadMs: 3000 });
  const url = await postgres.newDatabase();
  await using _idle = await bareQueue(url, "idle");
  await using node = await bareQueue(url);
  node.start();
  await ask(node.store);
  await until(() => node.leases.length === 1);
  await ask(node.store);
  await until(() => node.leases.length === 2);
  expect(node.leases[1].waitedMs).toBeGreaterThanOrEqual(limits.queueSpreadMs);
});

test("nodesListedMax: that many are listed and counted, and lost ones never crowd out one that lives", async () => {
  const url = await postgres.newDatabase();
  const max = limits.nodesListedMax;
  await using node = await bareQueue(url);
  await addNodes(url, "lost", 10 * max, 60_000);
  const listed = await node.queue.nodes();
  expect([listed.length, listed.filter(({ state }) => state === "ready").length]).toEqual([max, 1]);

  // Their heartbeats lie ahead, so they stay alive.
  await addNodes(url, "alive", max - 1, -600_000);
  await until(() => node.queue.brains.slots === max);
  await addNodes(url, "more", 1, -600_000);
  await until(() => node.queue.brains.ids.includes("more1"));
  expect([node.queue.brains.slots, (await node.queue.nodes()).length]).toEqual([max, max]);
});

test("queueConnectionsMax: ten times as many statements share that many connections", async () => {
  const url = await postgres.newDatabase();
  const boss = await startBoss({ url, name: undefined, report: expect.unreachable });
  const pidOf = async () => (await boss.getDb().executeSql("select pg_backend_pid() as pid")).rows[0].pid;
  const pids = await Promise.all(times(10 * limits.queueConnectionsMax, pidOf)).finally(() => boss.stop());
  expect(new Set(pids).size).toBe(limits.queueConnectionsMax);
});

bound("queueStartAttempts", "a queue that needs one more does not start", /terminated|ECONNRESET/, async (needed) => {
  using line = await Line.to(await postgres.newDatabase());
  // Each attempt asks whether pg-boss is installed.
  let attempts = 0;
  line.passes = (packet, node) => !packet.includes("to_regclass") || ++attempts >= needed || !node.destroy();
  await (await startBoss({ url: line.url, name: undefined, report() {} })).stop();
});

test("queueMendedAtOnce: one look gives that many sessions a job, and the next looks the rest", async () => {
  const url = await postgres.newDatabase();
  const max = limits.queueMendedAtOnce;
  await using started = new AsyncDisposableStack();
  const store = started.use(await storeOn(openPostgres(url)));
  const boss = started.adopt(await startBoss({ url, name: undefined, report: expect.unreachable }), (it) => it.stop());
  const leases = new Leases({ store, boss } as never);
  for (const count of sizesOf(max)) {
    await query(url, "delete from sessions; delete from drover_queue.job");
    await addDue(store, count);
    for (let left = count; left > 0; left -= max) expect(await leases.mend()).toBe(Math.min(left, max));
    expect([await leases.mend(), (await query(url, "select from drover_queue.job")).length]).toEqual([0, count]);
  }
});
