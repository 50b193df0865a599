import type { KeptBackups } from "../backups/kept.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { dropExpiredSlots } from "../store/admission/call-slots.ts";
import { collectExpiredFiles } from "../store/files.ts";
import { forgetKeysBefore } from "../store/idempotency.ts";
import { blobFolderOf } from "../store/log.ts";
import { completeDisposal, listDisposals } from "../store/sandboxes/disposals.ts";
import { collectSegments, dropExpiredHolds } from "../store/sandboxes/trees.ts";
import { collectStagedFolders } from "../store/staged-folders.ts";
import { Job } from "./job.ts";

/** Removes what archived and deleted sessions leave behind, blobs that nothing holds, and whatever has expired. */
export function startCollector({ store, hands }: Sandboxes, backups: KeptBackups, report: Report): AsyncDisposable {
  /** The end of a batch in which all have failed. The next run goes past it. */
  let stuckAt: SessionRef | undefined;

  async function dispose(): Promise<void> {
    const disposals = await listDisposals(store, limits.disposalsAtOnce, stuckAt);
    let completed = 0;
    for (const disposal of disposals) {
      if (job.isStopped) return;
      try {
        if (disposal.blobs) await store.blobs.removeFolder(blobFolderOf(disposal.session));
        await hands.tell((hand) => hand.request({ method: "retire", session: disposal.session }));
        await store.transaction((tx) => completeDisposal(tx, disposal));
        completed++;
      } catch (error) {
        report(error);
      }
    }
    const isFull = disposals.length === limits.disposalsAtOnce;
    stuckAt = isFull && completed === 0 ? disposals.at(-1)?.session : undefined;
    if (isFull) job.runIn(0);
  }

  async function collect(): Promise<void> {
    await dispose();
    await store.transaction(async (tx) => {
      await forgetKeysBefore(tx, Date.now() - limits.idempotencyMs);
      await dropExpiredHolds(tx, Date.now());
      await dropExpiredSlots(tx, Date.now());
    });
    // One blob that cannot be removed must not keep those of other kinds.
    for (const collectSome of [collectStagedFolders, collectExpiredFiles, collectSegments])
      while (!job.isStopped && (await collectSome(store, Date.now()).catch(report)));
    await backups.tidy(Date.now());
  }

  const job: Job = new Job(collect, limits.collectEveryMs, report, { store, name: "collector" });
  store.signals.on("disposal", () => job.runIn(0));
  return job;
}
