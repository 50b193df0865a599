import type { KeptBackups } from "../backups/kept.ts";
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
  async function collect(): Promise<void> {
    const disposals = await listDisposals(store, limits.disposalsAtOnce);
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
    await store.transaction(async (tx) => {
      await forgetKeysBefore(tx, Date.now() - limits.idempotencyMs);
      await dropExpiredHolds(tx, Date.now());
      await dropExpiredSlots(tx, Date.now());
    });
    if (disposals.length === limits.disposalsAtOnce && completed > 0) job.runIn(0);
    while (!job.isStopped && (await collectStagedFolders(store, Date.now())));
    while (!job.isStopped && (await collectExpiredFiles(store, Date.now())));
    while (!job.isStopped && (await collectSegments(store, Date.now())));
    await backups.tidy(Date.now());
  }

  const job: Job = new Job(collect, limits.collectEveryMs, report, { store, name: "collector" });
  store.signals.on("disposal", () => job.runIn(0));
  return job;
}
