import type { KeptBackups } from "../backups/kept.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { removeStrays } from "../sandboxes/hands/upkeep.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { catchUp } from "../store/audit/catch-up.ts";
import { completeErasure, listRunning } from "../store/audit/erasures.ts";
import { removeUserRows } from "../store/audit/user-rows.ts";
import { awaitsDisposal } from "../store/sandboxes/disposals.ts";
import { hasOrphans } from "../store/sandboxes/trees.ts";
import type { ErasureRow } from "../store/tables/audit.ts";
import { Job } from "./job.ts";

/**
 * Carries out erasures. First the rows go, then what the collector and the hands have of them, and last the bytes that
 * the databases and Drover's own backups keep of deleted rows. Only then is a receipt complete.
 */
export function startEraser(sandboxes: Sandboxes, backups: KeptBackups, report: Report): AsyncDisposable {
  const { store, hands } = sandboxes;
  let restsUntil = 0;

  /** Returns how long to wait before the next look, or nothing if only the purge is left. */
  async function advance(erasure: ErasureRow): Promise<number | undefined> {
    const { tenant, pseudonym, removed_at } = erasure;
    if (removed_at === null) {
      // The trail says which uploads others have used.
      await catchUp(store, tenant);
      return (await removeUserRows(store, erasure)) ? 0 : limits.endLookMs;
    }
    if ((await awaitsDisposal(store, tenant, pseudonym)) || (await hasOrphans(store, tenant, removed_at)))
      return Math.min(Math.max(Date.now() - removed_at, limits.endLookMs), limits.stopRetryMs);
    // The reaper does the same, but says nothing of when it has.
    await hands.tell((hand) => removeStrays(sandboxes, hand, { only: tenant }));
    return undefined;
  }

  async function erase(): Promise<void> {
    const ready: ErasureRow[] = [];
    for (const erasure of await listRunning(store, limits.logBatchEntries)) {
      if (job.isStopped) return;
      const waitMs = await advance(erasure).catch((error: unknown) => {
        report(error);
        return limits.stopRetryMs;
      });
      if (waitMs === undefined) ready.push(erasure);
      else job.runIn(waitMs);
    }
    if (ready.length === 0) return;
    if (Date.now() < restsUntil) return job.runIn(restsUntil - Date.now());
    // A backup that is being taken holds deleted blobs and old rows, and every write would wait for it with the purge.
    using withoutBackups = await backups.clear();
    if (!withoutBackups) return job.runIn(limits.stopRetryMs);
    await hands.tell((hand) => hand.request({ method: "purge" }));
    // Every tenant's writes wait for a purge, so one serves all that are ready, and a rest follows it.
    const start = Date.now();
    await store.purge();
    restsUntil = Date.now() + (Date.now() - start) * limits.purgeRestFactor;
    for (const erasure of ready) await store.transaction((tx) => completeErasure(tx, erasure, Date.now()));
    job.runIn(0);
  }

  const job: Job = new Job(erase, limits.auditEveryMs, report, { store, name: "eraser" });
  store.signals.on("erasure", () => job.runIn(0));
  return job;
}
