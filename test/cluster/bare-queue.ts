import { openPostgres } from "../../src/store/postgres/database.ts";
import { ClusterQueue } from "../../src/store/queue/cluster/queue.ts";
import type { Lease } from "../../src/store/queue/queue.ts";
import { storeOn } from "../limits/in-process.ts";

/** A node's queue in this process. Once started, it takes every turn that it may, and only keeps the lease. */
export async function bareQueue(url: string, id = "node_test") {
  await using opened = new AsyncDisposableStack();
  const store = opened.use(await storeOn(openPostgres(url)));
  const self = { id, roles: ["brain"] as const, version: "0", slots: 1, memoryBytesMax: null };
  const bounds = { waitingMax: 100, tenantWaitingMax: null, tenantRunningMax: null };
  const [leases, faults] = [[] as Lease[], [] as unknown[]];
  const parts = { store, url, self, bounds, isListed: true, report: (error) => void faults.push(error) };
  const queue = (store.queue = opened.use(await ClusterQueue.open(parts)));
  const start = () =>
    queue.start({
      free: 1,
      room: 1,
      choose: (waiting, atMost = Infinity) =>
        new Map(atMost > 0 ? Array.from(waiting, ([tenant, count]) => [tenant, Math.min(count, atMost)]) : []),
      run: (lease) => void leases.push(lease),
      mail() {},
    });
  const running = opened.move();
  return { store, queue, leases, faults, start, [Symbol.asyncDispose]: () => running.disposeAsync() };
}
