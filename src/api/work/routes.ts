import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import { metadataPatch } from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { WorkHeartbeat, WorkStats } from "../../protocol/work.ts";
import { listWork, measureQueue, noteWorker, type QueueRef } from "../../store/sandboxes/work.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import type { WorkRow } from "../../store/tables/identity.ts";
import { requireSelfHosted } from "../lookup.ts";
import { mergeMetadata } from "../managed/normalise.ts";
import { byAgeQuery, pageByAge, positive } from "../query.ts";
import { type Call, route } from "../route.ts";
import { acknowledged, askedToStop, beaten, leaseOf, workView } from "./lease.ts";
import { advance, endLapsed, requireWork, take } from "./queue.ts";

const queuePath = "/v1/environments/:environment/work";
const itemPath = `${queuePath}/:work` as const;

type QueueCall = Call<typeof queuePath, unknown, unknown>;

async function queueOf(reader: Reader, { tenant, params }: QueueCall): Promise<QueueRef> {
  return { tenant, environment_id: (await requireSelfHosted(reader, tenant, params.environment)).id };
}

/** The queue, with no item in it that only seems to be running. */
async function presentQueue(call: QueueCall): Promise<QueueRef> {
  const queue = await queueOf(call.store, call);
  await endLapsed(call.store, queue, call.now);
  return queue;
}

async function changeWork(
  tx: Transaction,
  { tenant, params, now }: Call<typeof itemPath, unknown, unknown>,
  step: (work: WorkRow) => WorkRow,
): Promise<WorkRow> {
  const seen = await requireWork(tx, { tenant, environment_id: params.environment }, params.work);
  const changed = await advance(tx, seen, now, step);
  if (!changed) throw notFound("work item", params.work);
  return changed;
}

export const workRoutes = [
  route({
    method: "GET",
    path: queuePath,
    summary: "List an environment's work",
    query: byAgeQuery.omit({ include_archived: true }),
    async handle(call) {
      const queue = await presentQueue(call);
      return pageByAge(call.query, async (listing) =>
        (await listWork(call.store, queue, listing)).map((work) => workView(work)),
      );
    },
  }),
  route({
    method: "GET",
    path: `${queuePath}/poll`,
    summary: "Take the next item of work",
    query: z.strictObject({
      block_ms: positive.pipe(z.int().max(limits.workBlockMsMax)).default(0),
      reclaim_older_than_ms: positive.default(limits.workReclaimMs),
    }),
    async handle(call) {
      const { store, actor, query, now, raw } = call;
      const queue = await queueOf(store, call);
      // Hono answers HEAD with the route for GET, and would throw the item's token away.
      if (raw.request.method === "HEAD") return null;
      const worker = raw.request.headers.get("anthropic-worker-id");
      if (worker) await noteWorker(store, queue, worker, now);
      while (!raw.response.destroyed && !call.stopping.aborted) {
        const work = await take(store, queue, actor, query.reclaim_older_than_ms);
        if (work) return work;
        const leftMs = now + query.block_ms - Date.now();
        if (leftMs <= 0) break;
        await setTimeout(Math.min(leftMs, limits.workLookEveryMs));
      }
      return null;
    },
  }),
  route({
    method: "GET",
    path: `${queuePath}/stats`,
    summary: "Get the figures of a work queue",
    async handle(call): Promise<WorkStats> {
      const { queued, polled, oldest, workers } = await measureQueue(call.store, await presentQueue(call), call.now);
      return {
        type: "work_queue_stats",
        depth: queued - polled,
        pending: polled,
        oldest_queued_at: timestamp(oldest),
        workers_polling: workers,
      };
    },
  }),
  route({
    method: "GET",
    path: itemPath,
    summary: "Get an item of work",
    handle: async (call) => workView(await requireWork(call.store, await presentQueue(call), call.params.work)),
  }),
  route({
    method: "POST",
    path: itemPath,
    summary: "Update an item's metadata",
    body: z.strictObject({ metadata: metadataPatch }),
    async change(call, tx) {
      const merged = (work: WorkRow) => JSON.stringify(mergeMetadata(workView(work).metadata, call.body.metadata));
      return workView(await changeWork(tx, call, (work) => ({ ...work, metadata: merged(work) })));
    },
  }),
  route({
    method: "POST",
    path: `${itemPath}/ack`,
    summary: "Acknowledge an item of work",
    change: async (call, tx) => workView(await changeWork(tx, call, (work) => acknowledged(work, call.now))),
  }),
  route({
    method: "POST",
    path: `${itemPath}/heartbeat`,
    summary: "Renew the lease of an item of work",
    query: z.strictObject({ desired_ttl_seconds: positive.optional(), expected_last_heartbeat: z.string().optional() }),
    hot: true,
    async change(call, tx): Promise<WorkHeartbeat> {
      const beat = { expected: call.query.expected_last_heartbeat, ttlSeconds: call.query.desired_ttl_seconds };
      const lease = leaseOf(await changeWork(tx, call, (work) => beaten(work, beat, call.now)));
      return { type: "work_heartbeat", ...lease, last_heartbeat: lease.last_heartbeat ?? "" };
    },
  }),
  route({
    method: "POST",
    path: `${itemPath}/stop`,
    summary: "Stop an item of work",
    body: z.strictObject({ force: z.boolean().nullish() }),
    async change(call, tx) {
      const work = await changeWork(tx, call, (before) => askedToStop(before, !!call.body.force, call.now));
      tx.afterCommit(() => call.openRequests.recheck([work.key_id ?? ""], call.raw.response));
      return workView(work);
    },
  }),
];
