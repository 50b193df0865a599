import type { Entry } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { activityOf, asksOf } from "../session/attention.ts";
import { type Progress, statusOf } from "../session/progress.ts";
import type { SessionState } from "../session/state.ts";
import { batchesOf } from "./batches.ts";
import { readInbox } from "./inbox.ts";
import { advanceInvoked } from "./invocations/invoked.ts";
import { holdCheckpoints } from "./sandboxes/checkpoints.ts";
import { orderDisposal } from "./sandboxes/disposals.ts";
import { removeUser } from "./sandboxes/sandboxes.ts";
import { saveApprovals } from "./sessions/approvals.ts";
import { saveDelegations } from "./sessions/delegations.ts";
import { setActivity } from "./sessions/listings.ts";
import { updateSession } from "./sessions/sessions.ts";
import { saveSnapshot } from "./sessions/snapshots.ts";
import type { Transaction } from "./store.ts";
import { announceEntries } from "./webhooks/announce.ts";

/** What must change, in the same transaction, when a log grows. */

export interface Batch {
  readonly entries: readonly Entry[];
  /** The ids of those that came from the inbox. They leave it in the same transaction. */
  readonly taken: readonly string[];
  /** The state after the last. */
  readonly state: SessionState;
}

export interface Growth extends Batch {
  readonly before: SessionState;
  readonly progress: Progress;
  /** Of the last entry. */
  readonly hash: string;
}

/** Whether nothing follows from it, as from most steps. A kind of entry that is not named here is never taken for plain. */
export function isPlain(growth: Growth): boolean {
  const { entries, taken, state } = growth;
  if (taken.length > 0 || state.settings.is_invoked || isListed(growth) || entries.some(needsSnapshot)) return false;
  return entries.every(({ fact }) =>
    fact.type === "tool.finished"
      ? !fact.artifacts?.length
      : fact.type === "model.requested" || fact.type === "model.replied" || fact.type === "tool.started",
  );
}

export async function followUp(tx: Transaction, session: SessionRef, growth: Growth): Promise<void> {
  const { entries, taken, state, progress, hash } = growth;
  for (const batch of batchesOf(taken)) {
    await tx.db
      .deleteFrom("inbox")
      .where("tenant", "=", session.tenant)
      .where("session_id", "=", session.id)
      .where("id", "in", batch)
      .execute();
  }
  if (isListed(growth)) {
    const waiting = (await readInbox(tx, session)).map((item) => item.change);
    const seen = statusOf(progress, waiting);
    if (seen !== progress.status) await updateSession(tx, session).set({ status: seen }).execute();
    await setActivity(tx, session, activityOf(state, seen));
    if (hasAsks(growth)) await saveApprovals(tx, session, state, waiting);
  }
  await saveDelegations(tx, session, entries, state);
  if (state.settings.is_invoked) await advanceInvoked(tx, session, entries, state);
  await announceEntries(tx, session, entries, state);
  await holdCheckpoints(tx, session, entries, state.settings);
  if (progress.status === "terminated") {
    await removeUser(tx, session);
    await orderDisposal(tx, session, { blobs: false });
  }
  if (entries.some(needsSnapshot)) await saveSnapshot(tx, session, { state, hash });
}

function hasAsks({ before, state }: Growth): boolean {
  return asksOf(state).length > 0 || asksOf(before).length > 0;
}

/** A step in mid-turn changes nothing that a list shows. */
function isListed(growth: Growth): boolean {
  return growth.state.status !== "running" || growth.before.status !== "running" || hasAsks(growth);
}

function needsSnapshot({ seq, fact }: Entry): boolean {
  return seq % limits.snapshotEveryEntries === 0 || fact.type === "session.rewound";
}
