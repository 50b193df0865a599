import { ownActor } from "../protocol/audit.ts";
import type { Change, InboxItem } from "../protocol/entries.ts";
import { overLimit } from "../protocol/errors.ts";
import { newEntryId, type SessionRef } from "../protocol/ids.ts";
import { isInput, isStop, isUserRequest, traced } from "../protocol/inputs.ts";
import { limits } from "../protocol/limits.ts";
import type { Settings } from "../protocol/settings.ts";
import type { TraceContext } from "../protocol/trace-context.ts";
import { withPending } from "../session/modes/outcomes.ts";
import { statusOf } from "../session/progress.ts";
import { batchesOf } from "./batches.ts";
import { rankOf, resumedRank, stopRank } from "./queue/queue.ts";
import { settleApprovals } from "./sessions/approvals.ts";
import { setActivity, setTexts } from "./sessions/listings.ts";
import { type SessionRecord, updateSession } from "./sessions/sessions.ts";
import type { Reader, Transaction } from "./store.ts";

export interface WaitingItem extends InboxItem {
  readonly seq: number;
  readonly bytes: number;
}

export function newItems<C extends Change>(
  changes: readonly C[],
  by: { actor: string; now: number; trace?: TraceContext },
) {
  return changes.map((change) => ({ id: newEntryId(), actor: by.actor, at: by.now, change: traced(change, by.trace) }));
}

export async function readInbox({ db }: Reader, session: SessionRef, after = 0): Promise<WaitingItem[]> {
  const rows = await db
    .selectFrom("inbox")
    .select(["seq", "id", "actor", "at", "bytes", "payload"])
    .where("tenant", "=", session.tenant)
    .where("session_id", "=", session.id)
    .where("seq", ">", after)
    .orderBy("seq")
    .execute();
  return rows.map(({ payload, ...item }) => ({ ...item, change: JSON.parse(payload) as Change }));
}

/**
 * Adds to the inbox and makes the session due. The caller has locked `session` and read `waiting` in this transaction,
 * and checked the items against both. Returns the session as clients now see it. Items that begin a new turn are refused
 * if the queue is full.
 */
export async function enqueue(
  tx: Transaction,
  session: SessionRecord,
  waiting: readonly WaitingItem[],
  items: readonly InboxItem[],
): Promise<SessionRecord> {
  const now = items.at(-1)?.at;
  if (now === undefined) return session;
  const rows = items.map(({ change, ...item }, index) => {
    const payload = JSON.stringify(change);
    const seq = session.inbox_seq + index + 1;
    return { tenant: session.tenant, session_id: session.id, seq, ...item, bytes: Buffer.byteLength(payload), payload };
  });
  // Only messages can pile up. An interrupt or an answer must get through however many there are.
  if (items.some((item) => isUserRequest(item.change))) refuseOverflow([...waiting, ...items], [...waiting, ...rows]);
  const changes = items.map((item) => item.change);
  const status = statusOf(session.progress, [...waiting.map((item) => item.change), ...changes]);
  const isNewTurn = status === "running" && isAtRest(session) && items.some(isAskedFromOutside);
  if (isNewTurn && !tx.isRehearsal) await tx.store.queue?.admit(tx, session);
  for (const batch of batchesOf(rows)) await tx.db.insertInto("inbox").values(batch).execute();

  const settings = changes.reduce(settingsAfter, session.settings);
  const archived_at = session.archived_at ?? (status === "terminated" ? now : null);
  const due_at = Math.min(session.due_at ?? now, now);
  // SQLite writes an index again if a statement so much as names one of its columns.
  const archiving = archived_at === session.archived_at ? {} : { archived_at };
  const columns = { status, ...archiving, updated_at: now, due_at, inbox_seq: session.inbox_seq + items.length };
  await updateSession(tx, session)
    .set(settings === session.settings ? columns : { ...columns, settings: JSON.stringify(settings) })
    .execute();
  // Why a session that stays idle now does so is for the brain to say.
  const activity = status === "idle" || session.archived_at ? session.activity : status;
  if (activity !== session.activity) await setActivity(tx, session, activity);
  if (settings !== session.settings) await setTexts(tx, session, settings);
  if (session.progress.awaited.length > 0 || session.progress.suspension) await settleApprovals(tx, session, changes);
  await wakeFor(tx, session, { changes, isNewTurn, now });
  return seenWith({ ...session, ...columns, activity, settings }, [...waiting, ...items]);
}

/** No turn is under way, not even one that waits for its client or is held. */
function isAtRest({ status, progress }: SessionRecord): boolean {
  return status === "idle" && progress.awaited.length === 0 && !progress.hold;
}

function isAskedFromOutside({ actor, change }: InboxItem): boolean {
  return isUserRequest(change) && actor !== ownActor;
}

/**
 * A session that has a brain needs no turn in the queue: that brain sees the items before it lets go, and if it dies, its
 * own turn is given out again. One that is waiting keeps its place, unless it is told to stop and to do nothing after.
 */
async function wakeFor(
  tx: Transaction,
  { tenant, id, due_at, node_id, priority }: SessionRecord,
  { changes, isNewTurn, now }: { changes: readonly Change[]; isNewTurn: boolean; now: number },
): Promise<void> {
  const session = { tenant, id };
  const { queue, signals } = tx.store;
  const stops = changes.findLastIndex(isStop) > changes.findLastIndex(isUserRequest);
  // One whose node is gone waits for a slot like any other.
  const hasTurn = stops
    ? queue?.brains.ids.some((node) => node === node_id)
    : node_id !== null || (due_at !== null && due_at <= now && !isNewTurn);
  const rank = stops ? stopRank : isNewTurn ? rankOf(priority) : resumedRank;
  if (!hasTurn) await queue?.put(tx, { session, dueAt: now, rank });
  if (hasTurn || node_id !== null) tx.afterCommit(() => signals.emit("due", session));
}

/** The session with the outcomes that wait in its inbox. */
export function seenWith(session: SessionRecord, waiting: readonly InboxItem[]): SessionRecord {
  const outcomes = withPending(
    session.progress.outcomes,
    waiting.map((item) => item.change),
  );
  return { ...session, progress: { ...session.progress, outcomes } };
}

function settingsAfter(before: Settings, change: Change): Settings {
  if (change.type === "session.rewound") return { ...before, sandboxes: change.sandboxes };
  return change.type === "session.updated" ? { ...before, ...change.settings } : before;
}

function refuseOverflow(items: readonly InboxItem[], rows: readonly { bytes: number }[]): void {
  // If the interceptors' records counted, a request of the largest size could find no room in an empty inbox.
  const events = items.filter(({ change }) => isInput(change)).length;
  const bytes = rows.reduce((sum, row) => sum + row.bytes, 0);
  if (events > limits.inboxItemsMax || bytes > limits.inboxBytesMax) {
    throw overLimit(
      "inbox_full",
      "Too many events are queued for this session. Let it catch up, or interrupt it.",
      limits.queueRetryAfterMs,
    );
  }
}
