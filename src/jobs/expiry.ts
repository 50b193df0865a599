import { ownActor } from "../protocol/audit.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { endSession, listExpiring } from "../store/sessions/ending.ts";
import { findSession } from "../store/sessions/sessions.ts";
import type { Store } from "../store/store.ts";
import { Job } from "./job.ts";

/** Stops and deletes sessions whose time is up. The times are in the store, so a restart forgets none. */
export function startExpiry(store: Store, report: Report): AsyncDisposable {
  function expire(ref: SessionRef): Promise<boolean> {
    return store.transaction(async (tx) => {
      const session = await findSession(tx, ref);
      return !session || endSession(tx, session, { cause: "expiry", actor: ownActor, now: Date.now() });
    });
  }

  async function sweep(): Promise<void> {
    const soonest = await listExpiring(store, limits.auditSessionsAtOnce);
    const now = Date.now();
    const next = soonest.find(({ expires_at }) => expires_at > now);
    if (next) job.runIn(next.expires_at - now);
    const due = soonest.filter(({ expires_at }) => expires_at <= now);
    for (const outcome of await Promise.allSettled(due.map(expire))) {
      if (outcome.status === "rejected") report(outcome.reason);
      else job.runIn(outcome.value ? 0 : limits.endLookMs);
    }
  }

  const job: Job = new Job(sweep, limits.auditEveryMs, report, { store, name: "expiry" });
  store.signals.on("expiring", (at) => job.runIn(Math.max(at - Date.now(), 0)));
  return job;
}
