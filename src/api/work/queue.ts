import { digestOf } from "../../blobs/blobs.ts";
import { notFound } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Work } from "../../protocol/work.ts";
import { newSecret } from "../../store/identity/keys.ts";
import {
  deleteWork,
  findWork,
  listLapsed,
  nextOffered,
  type QueueRef,
  saveWork,
  workOfSession,
} from "../../store/sandboxes/work.ts";
import { findSession, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader, Store, Transaction } from "../../store/store.ts";
import type { WorkRow } from "../../store/tables/identity.ts";
import { hasLapsed, polled, queued, stopped, workView } from "./lease.ts";

/**
 * A self-hosted session that may need a tool always has one item that has not stopped. That can cease to hold in two
 * ways, each under the session's lock: a change wakes the session, or its item stops. Both queue one in the same
 * transaction, so a restart has nothing to mend.
 */

function needsWorker({ archived_at, status, progress }: SessionRecord): boolean {
  return !archived_at && (status !== "idle" || progress.awaited.length > 0);
}

/** Gives a locked session an item, unless it has one. */
export async function queueWork(tx: Transaction, session: SessionRecord, now: number, delayMs = 0): Promise<void> {
  const earlier = await workOfSession(tx, session);
  if (earlier.some(({ state }) => state !== "stopped")) return;
  for (const old of earlier.slice(limits.workKeptMax - 1)) await deleteWork(tx, old);
  await saveWork(tx, queued(newId("work"), session, now, delayMs));
}

/** Follows every change to a session's inbox. */
export async function callWorker(tx: Transaction, session: SessionRecord, now: number): Promise<void> {
  if (!session.settings.self_hosted) return;
  if (needsWorker(session)) return queueWork(tx, session, now);
  if (!session.archived_at) return;
  for (const work of await workOfSession(tx, session))
    if (work.state === "queued") await saveWork(tx, stopped(work, now));
}

export async function requireWork(reader: Reader, queue: QueueRef, id: string): Promise<WorkRow> {
  const work = await findWork(reader, queue, id);
  if (!work) throw notFound("work item", id);
  return work;
}

/** Takes an item one step. The step sees it stopped if its lease has run out. Undefined if its session has gone. */
export async function advance(
  tx: Transaction,
  seen: WorkRow,
  now: number,
  step: (work: WorkRow, session: SessionRecord) => WorkRow,
): Promise<WorkRow | undefined> {
  const session = await findSession(tx, { tenant: seen.tenant, id: seen.session_id });
  const before = session && (await findWork(tx, seen, seen.id));
  if (!before) return undefined;
  const isLapsed = hasLapsed(before, now);
  const after = step(isLapsed ? stopped(before, now) : before, session);
  if (after === before) return after;
  await saveWork(tx, after);
  // A worker that fails as it starts stops its item and polls again at once. The delay keeps that from spinning.
  if (after.state === "stopped" && needsWorker(session))
    await queueWork(tx, session, now, isLapsed ? 0 : limits.workRequeueMs);
  return after;
}

/** Leases are ended by whoever next looks at the queue, as only they could tell. */
export async function endLapsed(store: Store, queue: QueueRef, now: number): Promise<void> {
  const lapsed = await listLapsed(store, queue, now);
  await Promise.all(lapsed.map((work) => store.transaction((tx) => advance(tx, work, now, (same) => same))));
}

/** The next item, with a new token. Undefined if there is none, or another poll was quicker. */
export async function take(store: Store, queue: QueueRef, keyId: string, reclaimMs: number): Promise<Work | undefined> {
  const now = Date.now();
  await endLapsed(store, queue, now);
  const offered = await nextOffered(store, queue, now, now - reclaimMs);
  if (!offered) return undefined;
  const token = newSecret();
  const after = await store.transaction((tx) =>
    advance(tx, offered, now, (work, session) => {
      if (work.state !== "queued" || work.token_digest !== offered.token_digest) return work;
      return session.archived_at ? stopped(work, now) : polled(work, keyId, token, now);
    }),
  );
  return after?.token_digest === digestOf(token) ? workView(after, token) : undefined;
}
