import { ownActor } from "../../protocol/audit.ts";
import { limits } from "../../protocol/limits.ts";
import type { Deletion } from "../audit/sessions.ts";
import { enqueue, newItems, readInbox } from "../inbox.ts";
import { outliveSession } from "../memory/dreams.ts";
import type { Reader, Transaction } from "../store.ts";
import { deleteSession, type SessionRecord } from "./sessions.ts";

/** The sessions that have a time to expire, the soonest first. */
export function listExpiring({ db }: Reader, limit: number) {
  return db
    .selectFrom("sessions")
    .select(["tenant", "id", "expires_at"])
    .where("expires_at", "is not", null)
    .orderBy("expires_at")
    .limit(limit)
    .$narrowType<{ expires_at: number }>()
    .execute();
}

/**
 * Takes a locked session one step towards its end, whatever it is doing, and returns whether it is gone. One that has
 * a brain is terminated first: its last calls then reach the trail, and nothing of it is still being written as it goes.
 */
export async function endSession(tx: Transaction, session: SessionRecord, deletion: Deletion): Promise<boolean> {
  const { now } = deletion;
  const isWaitOver = session.archived_at !== null && now - session.archived_at >= limits.endWaitMs;
  if (session.due_at === null || isWaitOver) {
    await outliveSession(tx, session, now);
    await deleteSession(tx, session, deletion);
    return true;
  }
  if (session.archived_at === null) {
    const items = newItems([{ type: "user.interrupt" }, { type: "session.archived" }], { actor: ownActor, now });
    await enqueue(tx, session, await readInbox(tx, session), items);
  }
  return false;
}
