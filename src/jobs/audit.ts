import type { KeptBackups } from "../backups/kept.ts";
import type { Entry } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { enforce } from "../sandboxes/blocking.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { catchUp } from "../store/audit/catch-up.ts";
import { dropOldRollups } from "../store/audit/rollups.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import { listUnenforced } from "../store/identity/enforcement.ts";
import type { Store } from "../store/store.ts";
import { startEraser } from "./eraser.ts";
import { startExpiry } from "./expiry.ts";
import { Job } from "./job.ts";

export interface AuditParts {
  readonly store: Store;
  readonly sandboxes: Sandboxes;
  readonly blocks: Blocks;
  readonly backups: KeptBackups;
  readonly report: Report;
}

/** The jobs that keep the trail and the overview, see blocks through, and end what has expired or is to be erased. */
export function startAudit(parts: AuditParts): AsyncDisposable {
  const jobs = new AsyncDisposableStack();
  jobs.use(startAuditor(parts));
  jobs.use(startPruner(parts));
  jobs.use(startEnforcer(parts));
  jobs.use(startExpiry(parts.store, parts.report));
  jobs.use(startEraser(parts.sandboxes, parts.backups, parts.report));
  return jobs;
}

/** It lets entries gather, so that many share a commit. Only what may call for a suspension cannot wait. */
function startAuditor({ store, report }: AuditParts): AsyncDisposable {
  const suspends = [store.audit.denials, store.audit.new_hosts].some(({ action }) => action === "suspend");
  const job = new Job(() => catchUp(store), limits.auditEveryMs, report, { store, name: "auditor" });
  store.signals.on("logged", (entries) => job.runIn(suspends && entries.some(mayCount) ? 0 : limits.auditDelayMs));
  return job;
}

function startPruner({ store, report }: AuditParts): AsyncDisposable {
  const prune = () => store.transaction((tx) => dropOldRollups(tx, Date.now()));
  return new Job(prune, limits.collectEveryMs, report, { store, name: "overview_pruner" });
}

/** Whether a rule might count it. A denied call ends as an error. */
function mayCount({ fact }: Entry): boolean {
  return fact.type === "tool.finished" && (fact.result.is_error || !!fact.egress?.length);
}

/** For blocks that their own request did not see through, as the server died or the hand did not answer. */
function startEnforcer({ store, sandboxes, blocks, report }: AuditParts): AsyncDisposable {
  async function enforceAll(): Promise<void> {
    const pending = await listUnenforced(store);
    if (pending.length > 0) await blocks.refresh();
    for (const block of pending) await enforce(sandboxes, blocks, block);
  }
  return new Job(enforceAll, limits.stopRetryMs, report, { store, name: "enforcer" });
}
