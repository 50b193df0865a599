import { ownActor } from "../protocol/audit.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { type Audited, auditedColumns, readStretch, saveStretch } from "./audit-sessions.ts";
import { enqueue, newItems, readInbox } from "./inbox.ts";
import { findSession } from "./sessions.ts";
import type { Reader, Store, Transaction } from "./store.ts";
import { foldUsage } from "./usage.ts";

/**
 * Brings the trail, of one tenant or of all, up to what the logs held when this was called. Entries that come meanwhile
 * are not waited for, so it ends however busy the sessions are. Any number may run side by side.
 */
export async function catchUp(store: Store, tenant?: string): Promise<void> {
  const failures: unknown[] = [];
  for (let after: SessionRef | undefined = { tenant: tenant ?? "", id: "" }; after; ) {
    const behind = await listBehind(store, after, tenant);
    // One log that cannot be read must not keep the others out.
    await Promise.all(behind.map((session) => follow(store, session).catch((error: unknown) => failures.push(error))));
    after = behind[limits.auditSessionsAtOnce - 1];
  }
  await foldUsage(store);
  if (failures.length > 0) throw failures[0];
}

/** The same for one session. */
export async function catchUpOn(store: Store, { tenant, id }: SessionRef): Promise<void> {
  const query = store.db.selectFrom("sessions").select(auditedColumns);
  const session = await query.where((row) => row.and({ tenant, id })).executeTakeFirst();
  if (session) await follow(store, session);
}

function listBehind({ db }: Reader, after: SessionRef, tenant: string | undefined): Promise<Audited[]> {
  return db
    .selectFrom("sessions")
    .select(auditedColumns)
    .whereRef("audited_seq", "<", "logged_seq")
    .where((row) => row(row.refTuple("tenant", "id"), ">", row.tuple(after.tenant, after.id)))
    .where((row) => row.and({ tenant }))
    .orderBy("tenant")
    .orderBy("id")
    .limit(limits.auditSessionsAtOnce)
    .execute();
}

async function follow(store: Store, first: Audited): Promise<void> {
  for (let next: Audited | undefined = first; next && next.audited_seq < first.logged_seq; ) {
    const session: Audited = next;
    const stretch = await readStretch(store, session, store.audit);
    const finding = stretch.findings.find(({ action }) => action === "suspend");
    const isSaved = await store.transaction(async (tx) => {
      if (!(await saveStretch(tx, session, stretch))) return false;
      if (finding) await suspend(tx, session, finding);
      return true;
    });
    next = isSaved ? { ...session, audited_seq: stretch.through } : await findSession(store, session);
  }
}

async function suspend(tx: Transaction, ref: SessionRef, { rule, reason }: { rule: string; reason: string }) {
  const session = await findSession(tx, ref);
  if (!session || session.archived_at) return;
  const items = newItems([{ type: "session.suspended", rule, reason }], { actor: ownActor, now: Date.now() });
  await enqueue(tx, session, await readInbox(tx, session), items);
}
