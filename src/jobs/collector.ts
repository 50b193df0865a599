import { limits } from "../protocol/limits.ts";
import type { HandClient } from "../sandboxes/hand-client.ts";
import { completeDisposal, listDisposals } from "../store/disposals.ts";
import { forgetKeysBefore } from "../store/idempotency.ts";
import { blobFolderOf } from "../store/log.ts";
import type { Store } from "../store/store.ts";

const batchSize = 100;

/** Removes what archived and deleted sessions leave behind, and idempotency keys that have expired. */
export function startCollector(store: Store, hand: HandClient, report: (error: unknown) => void): AsyncDisposable {
  let stopped = false;
  let queued = false;
  let work = Promise.resolve();

  async function collect(): Promise<void> {
    queued = false;
    const disposals = await listDisposals(store, batchSize);
    let completed = 0;
    for (const disposal of disposals) {
      if (stopped) return;
      try {
        if (disposal.blobs) await store.blobs.removeFolder(blobFolderOf(disposal.session));
        await hand.request({ method: "destroy", session: disposal.session });
        await store.transaction((tx) => completeDisposal(tx, disposal));
        completed++;
      } catch (error) {
        report(error);
      }
    }
    if (disposals.length === batchSize && completed > 0) trigger();
    await store.transaction((tx) => forgetKeysBefore(tx, Date.now() - limits.idempotencyMs));
  }

  function trigger(): void {
    if (queued || stopped) return;
    queued = true;
    work = work.then(collect).catch(report);
  }

  const timer = setInterval(trigger, limits.collectEveryMs);
  store.signals.on("disposal", trigger);
  trigger();
  return {
    async [Symbol.asyncDispose]() {
      stopped = true;
      clearInterval(timer);
      await work;
    },
  };
}
