import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Draft } from "../../src/brain/draft.ts";
import { post, retryTime } from "../../src/jobs/webhooks/attempt.ts";
import { limits } from "../../src/protocol/limits.ts";
import { Claim } from "../../src/store/claim.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { dropKeyring } from "../../src/store/vaults/keyring.ts";
import { announce } from "../../src/store/webhooks/announce.ts";
import {
  countDeliveries,
  dropOldDeliveries,
  listDeliveries,
  replayDeliveries,
} from "../../src/store/webhooks/deliveries.ts";
import { deleteEndpoint, findEndpoint } from "../../src/store/webhooks/endpoints.ts";
import { leaseDelivery, settleDelivery } from "../../src/store/webhooks/leases.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/processes.ts";
import { userMessage } from "../support/rig.ts";
import { newSession, submit } from "../support/sessions.ts";
import { startNode } from "../vault/nodes.ts";
import { created, env, everything, fresh, newSecret, register, startCourier } from "./outbox.ts";
import { startReceiver } from "./receiver.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

describe.each([
  ["SQLite", async () => fresh()],
  ["PostgreSQL", async () => openPostgres(await postgres.newDatabase())],
])("the outbox on %s", (_, open) => {
  test("a delivery fails after a day, can be replayed, and is dropped in time", async () => {
    await using node = await startNode(await open(), env);
    using receiver = await startReceiver(() => 503);
    const { store, clock } = node;
    const endpoint = await register(node, receiver.url);
    const all = () => listDeliveries(store, endpoint, undefined, everything);
    const undone = store.transaction((tx) => announce(tx, "default", created()).then(() => expect.fail("undone")));
    await expect(undone).rejects.toThrow("undone");
    await store.transaction((tx) => announce(tx, "default", created()));

    clock.aheadMs = limits.webhookRetryForMs;
    await using _courier = await startCourier(node);
    await until(async () => (await countDeliveries(store, endpoint)).failed === 1);
    const now = () => Date.now() + clock.aheadMs;
    const prune = (aheadMs) => store.transaction((tx) => dropOldDeliveries(tx, now() + aheadMs));
    await prune(limits.webhookSucceededKeptMs);

    receiver.answer = () => 200;
    expect(await store.transaction((tx) => replayDeliveries(tx, endpoint, { failedBefore: now() }, now()))).toBe(1);
    await until(async () => (await all())[0].status === "succeeded");
    await prune(0);
    expect(await all()).toMatchObject([{ attempts: [{ http_status: 503 }, { http_status: 200 }] }]);
    await prune(limits.webhookSucceededKeptMs);
    expect(await all()).toEqual([]);
  });

  test("webhookLeaseMs: a lease that lapses passes to another, and the first holder's word no longer counts", async () => {
    await using node = await startNode(await open(), env);
    const { store } = node;
    const endpoint = await register(node, "unused");
    await store.transaction((tx) => announce(tx, "default", created()));
    const now = Date.now();
    const lease = (at) => store.transaction((tx) => leaseDelivery(tx, endpoint, at));
    const settle = (held, error) => store.transaction((tx) => settleDelivery(tx, held, { attempt: { error }, now }));
    const first = await lease(now);
    expect(await lease(now + limits.webhookLeaseMs - 1)).toBeUndefined();
    await settle(await lease(now + limits.webhookLeaseMs), null);
    await settle(first, "late");
    const all = () => listDeliveries(store, endpoint, undefined, everything);
    expect(await all()).toMatchObject([{ status: "succeeded", attempts: [{ error: null }] }]);
    await store.transaction((tx) => deleteEndpoint(tx, endpoint));
    expect(await all()).toEqual([]);
  });
});

test("servers that share PostgreSQL send each event once between them, and retry what fails", async () => {
  const address = await postgres.newDatabase();
  await using one = await startNode(openPostgres(address), env);
  await using two = await startNode(openPostgres(address), env);
  using receiver = await startReceiver((request) => (request === receiver.received[0] ? 500 : 200));
  const endpoint = await register(one, receiver.url);
  const events = Array.from({ length: 40 }, created);
  await one.store.transaction((tx) => announce(tx, "default", ...events));
  await using _first = await startCourier(one);
  await using _second = await startCourier(two);
  await until(async () => (await countDeliveries(two.store, endpoint)).pending === 0);
  expect(
    receiver.received
      .slice(1)
      .map(({ event }) => event.data.id)
      .sort(),
  ).toEqual(events.map(({ id }) => id).sort());
});

test("webhookRetryBaseMs, webhookRetryWaitMsMax, webhookRetryForMs: retries back off to an hour, and the last comes a day after the event", () => {
  for (const chance of [0, 1]) {
    const times = [0];
    const next = () =>
      retryTime({ tries: times.length - 1, retry_until: limits.webhookRetryForMs }, times.at(-1), chance);
    while (next() !== undefined) times.push(next());
    const waits = times.slice(1).map((time, index) => time - times[index]);
    expect(waits.slice(0, 3)).toEqual(chance ? [750, 1500, 3000] : [1000, 2000, 4000]);
    expect(Math.max(...waits)).toBe(chance ? 2_700_000 : 3_600_000);
    expect(times.at(-1)).toBe(86_400_000);
    expect(times.length).toBeLessThanOrEqual(limits.webhookAttemptsKeptMax);
  }
});

test.each([
  ["120", 120_000],
  ["0", 1000],
  ["86400", 3_600_000],
])("after Retry-After: %s the first wait is %i ms", async (after, waitMs) => {
  const busy = async () => new Response(null, { status: 429, headers: { "retry-after": after } });
  const { askedMs } = await post(
    busy,
    { url: "unused", id: "id", body: "{}", proof: {} },
    new AbortController().signal,
  );
  expect(retryTime({ tries: 0, retry_until: limits.webhookRetryForMs }, 0, 0, askedMs)).toBe(waitMs);
});

test("a secret's overlap ends, and an endpoint is disabled when the master key is given up", async () => {
  await using node = await startNode(fresh(), env);
  const { store, vaults } = node;
  const secrets = [newSecret(), newSecret()];
  const ref = await register(node, "unused", { previous_secret_expires_at: new Date(1000).toISOString() }, secrets);
  const signing = async (now) => vaults.safe.signingSecrets(store, await findEndpoint(store, ref), now);
  expect([await signing(999), await signing(1000)]).toEqual([secrets, [secrets[0]]]);
  const { id } = await vaults.keyring.describe();
  await store.transaction((tx) => dropKeyring(tx, id, Date.now()));
  expect(await findEndpoint(store, ref)).toMatchObject({ sealed: null, endpoint: { enabled: false } });
});

test("a step in mid-turn makes no query for webhooks", async () => {
  const database = fresh();
  const queries = [];
  const noting = {
    transformQuery: ({ node }) => (queries.push(JSON.stringify(node)), node),
    transformResult: async ({ result }) => result,
  };
  const write = (work) => database.write((db) => work(db.withPlugin(noting)));
  await using node = await startNode({ ...database, write }, env);
  const session = await newSession(node.store);
  await submit(node.store, session, userMessage("go"));
  const { claim, state, inbox } = await Claim.take(node.store, session);
  const draft = new Draft(state, inbox, Date.now);
  async function costOf(fact) {
    queries.length = 0;
    for (const item of draft.inbox) draft.take(state.primary, item);
    draft.record(state.primary, fact);
    await claim.append(draft.flush());
    return queries.filter((query) => query.includes("webhook_")).length;
  }
  expect(await costOf({ type: "thread.started" })).toBe(1);
  expect(await costOf({ type: "system.message", content: [{ type: "text", text: "note" }] })).toBe(0);
});
