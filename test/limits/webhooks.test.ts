/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { deliveryRoutes } from "../../src/api/webhooks/deliveries.ts";
import { newId } from "../../src/protocol/ids.ts";
import { limits } from "../../src/protocol/limits.ts";
import { announce } from "../../src/store/webhooks/announce.ts";
import {
  addBody,
  countDeliveries,
  dropOldDeliveries,
  failPending,
  listDeliveries,
} from "../../src/store/webhooks/deliveries.ts";
import { leaseDelivery, settleDelivery } from "../../src/store/webhooks/leases.ts";
import { lowering } from "../support/lowered.ts";
import { until } from "../support/processes.ts";
import { startNode } from "../vault/nodes.ts";
import { created, env, everything, fresh, register, startCourier } from "../webhooks/outbox.ts";
import { never, startReceiver } from "../webhooks/receiver.ts";
import { edge, named, times } from "./support.ts";

const hour = 3_600_000;
const quietMs = 2500;

/** A node with one endpoint, for which this many deliveries are due. */
async function outbox(count: number, url = "unused") {
  const node = await startNode(fresh(), env);
  const { store } = node;
  const endpoint = await register(node, url);
  await store.transaction((tx) => announce(tx, "default", ...times(count, created)));
  const attempt = (now, error, retryAt?) =>
    store.transaction(async (tx) =>
      settleDelivery(tx, await leaseDelivery(tx, endpoint, now), { attempt: { error }, retryAt, now }),
    );
  const all = () => listDeliveries(store, endpoint, undefined, everything);
  return { ...node, endpoint, attempt, all, counts: () => countDeliveries(store, endpoint) };
}

const { webhookRequestsPerEndpointMax: each, webhookRequestsMax: atOnce, webhookBatchRows: batch } = limits;

test.for([
  ["webhookRequestsPerEndpointMax", each, [1, each]],
  ["webhookRequestsPerEndpointMax", each, [1, each + 1]],
  ["webhookRequestsPerEndpointMax", each, [1, 10 * each]],
  ["webhookRequestsMax", atOnce, [atOnce, 1]],
  ["webhookRequestsMax", atOnce, [atOnce + 1, 1]],
  ["webhookRequestsMax", atOnce, [atOnce, 10]],
] as const)("%s: %i at once, of endpoints × events %j, and each event once", async ([, most, [endpoints, events]]) => {
  await using node = await startNode(fresh(), env);
  const gate = Promise.withResolvers<number>();
  using receiver = await startReceiver(() => gate.promise);
  using _ = lowering({ webhookAttemptMs: hour, webhookLeaseMs: hour });
  const tenants = named(endpoints, "t");
  await Promise.all(tenants.map((tenant) => register(node, receiver.url, { tenant })));
  for (const tenant of tenants) await node.store.transaction((tx) => announce(tx, tenant, ...times(events, created)));

  await using _courier = await startCourier(node);
  await until(() => receiver.received.length >= most);
  await setTimeout(quietMs);
  expect(receiver.received).toHaveLength(most);
  gate.resolve(204);
  await until(() => receiver.received.length >= endpoints * events, 200_000);
  expect(new Set(receiver.received.map(({ event }) => event.id)).size).toBe(endpoints * events);
});

test.for([
  ["webhookLookMs", false, { webhookLookMsMin: hour }],
  ["webhookLookMsMin", true, { webhookLookMs: hour }],
] as const)(
  "%s: what nothing tells of is found by the next search, and not before",
  async ([limit, isBehind, other]) => {
    for (const isRaised of [false, true]) {
      using _ = lowering({
        ...other,
        ...(isRaised && { [limit]: hour }),
        webhookAttemptMs: hour,
        webhookLeaseMs: hour,
      });
      using silent = await startReceiver(never);
      using receiver = await startReceiver();
      await using node = await outbox(isBehind ? each + 1 : 1, silent.url);
      const later = { id: newId("whe"), text: "{}", now: Date.now() + hour / 2 };
      const endpoint = await register(node, receiver.url);
      await node.store.transaction((tx) => addBody(tx, endpoint, later, hour));
      await using _courier = await startCourier(node);
      // The first search is over once it has led to a request.
      await until(() => silent.received.length > 0);
      node.clock.aheadMs = hour / 2;
      await (isRaised ? setTimeout(isBehind ? quietMs : 12_000) : until(() => receiver.received.length > 0));
      expect(receiver.received).toHaveLength(isRaised ? 0 : 1);
    }
  },
);

edge("webhookAttemptsKeptMax", "the oldest go", async (count, isPast) => {
  await using node = await outbox(1);
  const now = Date.now();
  for (const error of named(count)) await node.attempt(now, error, now);
  const [{ attempts }] = await node.all();
  expect(attempts.map(({ error }) => error)).toEqual(named(count).slice(isPast ? 1 : 0));
});

test.for([
  ["webhookSucceededKeptMs", null],
  ["webhookFailedKeptMs", "refused"],
] as const)("%s: a delivery is there a moment before, and then gone", async ([limit, error]) => {
  await using node = await outbox(1);
  const now = Date.now();
  await node.attempt(now, error);
  for (const earlyMs of [1, 0]) {
    await node.store.transaction((tx) => dropOldDeliveries(tx, now + limits[limit] - earlyMs));
    expect(await node.all()).toHaveLength(earlyMs);
  }
});

test.for([batch, batch + 1, 10 * batch])("webhookBatchRows: %i are all replayed, and all dropped", async (count) => {
  await using node = await outbox(count);
  const { store, endpoint } = node;
  const fail = () => store.transaction((tx) => failPending(tx, endpoint, 0));
  await fail();
  const pending: number[] = [];
  const transaction = (work) =>
    store.transaction(work).finally(async () => void pending.push((await node.counts()).pending));
  const replay = deliveryRoutes.find(({ path }) => path.endsWith(":endpoint/replay"));
  const call = { store: { transaction }, tenant: "default", params: { endpoint: endpoint.id }, now: Date.now() };
  expect(await replay.handle(call)).toMatchObject({ replayed: count });
  expect(pending).toEqual(times(Math.floor(count / batch) + 1, (index) => Math.min((index + 1) * batch, count)));

  await fail();
  await store.transaction((tx) => dropOldDeliveries(tx, Date.now()));
  expect(await node.counts()).toEqual({ pending: 0, failed: count - batch });
  using _ = lowering({ collectEveryMs: hour });
  await using _courier = await startCourier(node);
  await until(async () => (await node.counts()).failed === 0);
});
