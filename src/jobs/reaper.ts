import type { SandboxStatus } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import { idleLimitsOf } from "../sandboxes/policy.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { findSandboxes, type SandboxRecord, usersOf } from "../store/sandboxes.ts";
import { Job } from "./job.ts";

/**
 * Holds what a hand has against the record: removes the sandboxes that have none, and pauses and releases the idle ones.
 * Idleness is counted from what the store says of their sessions, so a restart forgets no deadline.
 */
export function startReaper(sandboxes: Sandboxes, report: (error: unknown) => void): AsyncDisposable {
  const { store, hand, builds } = sandboxes;
  /** Those whose files cannot leave their hand. They are not tried again until they have been used. */
  const staying = new Set<string>();

  /** Returns how soon it is worth another look. */
  async function tend(status: SandboxStatus, record: SandboxRecord, idleMs: number): Promise<number> {
    const { pauseMs, releaseMs } = idleLimitsOf(sandboxes.policy, record.spec.options);
    if (idleMs < releaseMs || status.state !== "stopped") staying.delete(status.id);
    if (idleMs >= releaseMs) {
      if (!staying.has(status.id) && !(await sandboxes.release(record, releaseMs))) staying.add(status.id);
    } else if (idleMs >= pauseMs && status.state === "running")
      await hand.request({ method: "pause", sandbox: status, unused_ms: pauseMs });
    return Math.min(...[pauseMs, releaseMs].map((limit) => (idleMs < limit ? limit - idleMs : limit)));
  }

  async function reap(job: Job): Promise<void> {
    // The hand is asked first. A sandbox is recorded before it is made, so none that it lists can still be awaiting its record.
    const { sandboxes: present } = await hand.request({ method: "list" });
    for (const id of staying.difference(new Set(present.map((status) => status.id)))) staying.delete(id);
    for (const [tenant, statuses] of Map.groupBy(present, (status) => status.tenant)) {
      const ids = statuses.map(({ id }) => id);
      const records = new Map((await findSandboxes(store, tenant, ids)).map((record) => [record.id, record]));
      const users = Map.groupBy(await usersOf(store, tenant, ids), (user) => user.sandbox_id);
      for (const status of statuses) {
        if (job.isStopped) return;
        const record = records.get(status.id);
        const idleness = (users.get(status.id) ?? []).map((user) =>
          user.status === "running" ? 0 : Date.now() - user.updated_at,
        );
        try {
          if (record) job.runIn(await tend(status, record, Math.min(status.unused_ms ?? 0, ...idleness)));
          else if (!builds.isRunning(status.id)) await hand.request({ method: "destroy", sandbox: status });
        } catch (error) {
          report(error);
        }
      }
    }
  }

  // Why no hand can be started is said once at start, and to each call that needs one.
  const job: Job = new Job(
    () =>
      hand.info().then(
        () => reap(job),
        () => {},
      ),
    limits.reapEveryMs,
    report,
  );
  store.signals.on("disposal", () => job.runIn(0));
  store.signals.on("opened", (idleLimitMs) => job.runIn(idleLimitMs));
  return job;
}
