import PQueue from "p-queue";
import type { SandboxStatus } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import { batchesOf } from "../../store/batches.ts";
import { findHand, markCaughtUp } from "../../store/sandboxes/hands.ts";
import { findSandboxes, type SandboxRecord } from "../../store/sandboxes/sandboxes.ts";
import { findSessions } from "../../store/sessions/sessions.ts";
import { enforceAll } from "../blocking.ts";
import type { HandClient } from "../hand-client.ts";
import type { Sandboxes } from "../sandboxes.ts";
import type { Standing } from "./hands.ts";

/** Holding what a hand has against the store. */

export interface Kept {
  readonly status: SandboxStatus;
  readonly record: SandboxRecord;
}

/** Removes the sandboxes that have no record, and the copies of those that have moved. Returns the others. */
export async function removeStrays(
  { store, builds }: Sandboxes,
  hand: HandClient,
  { only, failed = (error) => Promise.reject(error) }: { only?: string; failed?: (error: unknown) => unknown } = {},
): Promise<Kept[]> {
  // The hand is asked first. A sandbox is recorded and placed before it is made, so none that it lists can be awaiting either.
  const { sandboxes: present } = await hand.request({ method: "list" });
  const kept: Kept[] = [];
  const removals: (() => Promise<unknown>)[] = [];
  for (const [tenant, statuses] of Map.groupBy(present, (status) => status.tenant)) {
    if (only !== undefined && tenant !== only) continue;
    const ids = statuses.map(({ id }) => id);
    const records = new Map((await findSandboxes(store, tenant, ids)).map((record) => [record.id, record]));
    for (const status of statuses) {
      const record = records.get(status.id);
      if (record?.placement === status.placement) kept.push({ status, record });
      else if (record || !(await builds.isRunning(status)))
        removals.push(() => hand.request({ method: record ? "discard" : "destroy", sandbox: status }).catch(failed));
    }
  }
  // Most of a removal is waiting for the kernel.
  await new PQueue({ concurrency: limits.sandboxRemovalsAtOnce }).addAll(removals);
  return kept;
}

/** Does on a hand all that the others may have been told while it was away, if it has been passed over. */
export async function catchUp(sandboxes: Sandboxes, { key, client }: Standing): Promise<void> {
  const { store } = sandboxes;
  const record = await findHand(store, key);
  if (!record?.behind) return;
  await enforceAll(sandboxes, client);
  await removeStrays(sandboxes, client);
  await retireEnded(sandboxes, client);
  await client.request({ method: "purge" });
  await store.transaction((tx) => markCaughtUp(tx, record));
}

async function retireEnded({ store, builds }: Sandboxes, hand: HandClient): Promise<void> {
  const journalled = await hand.request({ method: "sessions" });
  for (const [tenant, sessions] of Map.groupBy(journalled, (session) => session.tenant)) {
    for (const batch of batchesOf(sessions)) {
      const ids = batch.map(({ id }) => id);
      const found = await findSessions(store, tenant, ids);
      const living = new Set(found.flatMap(({ id, status }) => (status === "terminated" ? [] : id)));
      for (const session of batch)
        if (!living.has(session.id) && !(await builds.isRunning(session)))
          await hand.request({ method: "retire", session });
    }
  }
}
