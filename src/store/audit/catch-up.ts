import { ownActor } from "../../protocol/audit.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { foldUsage } from "../admission/usage.ts";
import { enqueue, newItems, readInbox } from "../inbox.ts";
import { findSession } from "../sessions/sessions.ts";
import type { Reader, Store, Transaction } from "../store.ts";
import { type Audited, auditedColumns, readStretch, saveStretches } from "./sessions.ts";

/**
 * Brings the trail, of one tenant or of all, up to what the logs held when this was called. Entries that come meanwhile
 * are not waited for, so it ends however busy the sessions are. Any number may run side by side.
 */
export async function catchUp(store: Store, tenant?: string): Promise<void> {
  const failures: unknown[] = [];
  for (let after: SessionRef | undefined = { tenant: tenant ?? "", id: "" }; after; ) {
    const behind = await listBehind(store, after, tenant);
    const failed = (error: unknown) => void failures.push(error);
    const ofTenants = Map.groupBy(behind, (session) => session.tenant).values();
    await Promise.all(ofTenants.map((sessions) => follow(store, sessions, failed).catch(failed)));
    after = behind[limits.auditSessionsAtOnce - 1];
  }
  await foldUsage(store);
  if (failures.length > 0) throw failures[0];
}

/** The same for one session. */
export async function catchUpOn(store: Store, { tenant, id }: SessionRef): Promise<void> {
  const query = store.db.selectFrom("sessions").select(auditedColumns);
  const session = await query.where((row) => row.and({ tenant, id })).executeTakeFirst();
  if (session) await follow(store, [session], (error) => Promise.reject(error));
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

/** Sessions of one tenant share their transactions. A log that cannot be read goes to `failed`, and keeps no other out. */
async function follow(
  store: Store,
  sessions: readonly Audited[],
  failed: (error: unknown) => void | Promise<never>,
): Promise<void> {
  for (let behind = sessions.filter(isBehind); behind.length > 0; ) {
    const read = await Promise.all(behind.map((session) => readStretch(store, session, store.audit).catch(failed)));
    const stretches = read.filter((stretch) => stretch !== undefined);
    const saved = await store.transaction(async (tx) => {
      const own = await saveStretches(tx, stretches);
      for (const { session, findings } of own) {
        const finding = findings.find(({ action }) => action === "suspend");
        if (finding) await suspend(tx, session, finding);
      }
      return own;
    });
    const moved = stretches.map(async (stretch) => {
      const { session, through } = stretch;
      const audited_seq = saved.includes(stretch) ? through : (await findSession(store, session))?.audited_seq;
      return { ...session, audited_seq: audited_seq ?? session.logged_seq };
    });
    behind = (await Promise.all(moved)).filter(isBehind);
  }
}

const isBehind = ({ audited_seq, logged_seq }: Audited) => audited_seq < logged_seq;

async function suspend(tx: Transaction, ref: SessionRef, { rule, reason }: { rule: string; reason: string }) {
  const session = await findSession(tx, ref);
  if (!session || session.archived_at) return;
  const items = newItems([{ type: "session.suspended", rule, reason }], { actor: ownActor, now: Date.now() });
  await enqueue(tx, session, await readInbox(tx, session), items);
}
