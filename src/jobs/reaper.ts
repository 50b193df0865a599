import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { HandLost } from "../sandboxes/connection.ts";
import type { HandClient } from "../sandboxes/hand-client.ts";
import { isGone, isPresent, type Standing } from "../sandboxes/hands/hands.ts";
import { catchUp, type Kept, removeStrays } from "../sandboxes/hands/upkeep.ts";
import { idleLimitsOf } from "../sandboxes/policy.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import { deleteIfSilent } from "../store/sandboxes/hands.ts";
import { findSandbox, usersOf } from "../store/sandboxes/sandboxes.ts";
import { Job } from "./job.ts";

/**
 * Holds what each hand has against the record: removes the sandboxes that have none or have moved, and pauses and releases
 * the idle ones. Idleness is counted from what the store says of their sessions, so a restart forgets no deadline.
 */
export function startReaper(sandboxes: Sandboxes, report: Report): AsyncDisposable {
  const { store, hands } = sandboxes;
  /** Those whose files cannot leave their hand. This node does not try them again until they have been used. */
  let staying = new Set<string>();
  /** A hand that is lost is tended when it is back. */
  const failed = (error: unknown) => error instanceof HandLost || report(error);

  /** Returns how soon it is worth another look. */
  async function tend(
    hand: HandClient,
    { status, record }: Kept,
    idleMs: number,
    stayed: Set<string>,
  ): Promise<number> {
    const { pauseMs, releaseMs } = idleLimitsOf(sandboxes.policy, record.spec.options);
    if (idleMs >= releaseMs) {
      const isKnownToStay = stayed.has(status.id) && status.state === "stopped";
      if (isKnownToStay || (await sandboxes.release(record, releaseMs)) === "staying") staying.add(status.id);
    } else {
      if (idleMs >= pauseMs && status.state === "running")
        await hand.request({ method: "pause", sandbox: status, unused_ms: pauseMs });
      // The blob store was away, or a server died, and no later call has made up for it.
      if (status.is_unstored && idleMs > 0) await sandboxes.checkpoint(record, []);
    }
    return Math.min(...[pauseMs, releaseMs].map((limit) => (idleMs < limit ? limit - idleMs : limit)));
  }

  async function reap(hand: Standing, stayed: Set<string>): Promise<void> {
    if (hand.record) await catchUp(sandboxes, hand);
    const kept = await removeStrays(sandboxes, hand.client, { failed });
    for (const [tenant, own] of Map.groupBy(kept, ({ status }) => status.tenant)) {
      const ids = own.map(({ status }) => status.id);
      const users = Map.groupBy(await usersOf(store, tenant, ids), (user) => user.sandbox_id);
      for (const each of own) {
        if (job.isStopped) return;
        const idleness = (users.get(each.status.id) ?? []).map((user) =>
          user.status === "running" ? 0 : Date.now() - user.updated_at,
        );
        const idleMs = Math.min(each.status.unused_ms ?? 0, ...idleness);
        await tend(hand.client, each, idleMs, stayed).then(
          (ms) => job.runIn(ms),
          // Its session may have been archived or deleted meanwhile, which is no fault.
          async (error: unknown) => (await findSandbox(store, each.record)) && failed(error),
        );
      }
    }
  }

  /** Hands that come and go with the load would otherwise fill the list. One that is back after this joins as a new one. */
  async function forgetGone(all: readonly Standing[]): Promise<void> {
    const records = all.filter(isGone).flatMap(({ record }) => record ?? []);
    const old = records.filter(({ seen_at }) => seen_at < Date.now() - limits.handListedMs);
    if (old.length === 0) return;
    for (const record of old) await store.transaction((tx) => deleteIfSilent(tx, record));
    await hands.publish();
  }

  async function reapAll(): Promise<void> {
    // Why no hand can be started is said once at start, and to each call that needs one.
    const all = await hands.all().catch(() => []);
    const stayed = staying;
    staying = new Set();
    await Promise.all(all.filter(isPresent).map((hand) => reap(hand, stayed).catch(failed)));
    await forgetGone(all);
  }

  const job: Job = new Job(reapAll, limits.reapEveryMs, report, { store, name: "reaper" });
  store.signals.on("disposal", () => job.runIn(0));
  store.signals.on("opened", (idleLimitMs) => job.runIn(idleLimitMs));
  hands.events.on("connected", () => job.runIn(0));
  return job;
}
