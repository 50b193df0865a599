import { setImmediate } from "node:timers/promises";
import { sql } from "kysely";
import { type Break, type Head, headText, type Verification } from "../../protocol/audit.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { chainStart, entryHash, recordHash } from "../chain.ts";
import { intactPayload, readRows } from "../log.ts";
import { findSession } from "../sessions/sessions.ts";
import type { Reader } from "../store.ts";
import { findHead, readTrail } from "./trail.ts";

type Checked = Verification["checked"];

/**
 * Checks a tenant's trail, and then each session's log against itself and against the trail. It holds a batch at a time,
 * and sessions may go on meanwhile. `kept` is a head from earlier, which the trail must still pass through.
 */
export async function verify(reader: Reader, tenant: string, kept?: Head): Promise<Verification> {
  const checked = { records: 0, sessions: 0, entries: 0 };
  // Read first, so that every entry which a record up to here names is in its log by the time that the log is read.
  const head = await findHead(reader, tenant);
  const found =
    (await trailBreak(reader, tenant, kept ? [head, kept] : [head], checked)) ??
    (await logsBreak(reader, tenant, head, checked)) ??
    (await vanished(reader, tenant));
  return { type: "verification", ok: !found, break: found ?? null, head: found ? null : headText(head), checked };
}

async function trailBreak(reader: Reader, tenant: string, heads: Head[], checked: Checked): Promise<Break | undefined> {
  let last: Head = { seq: 0, hash: chainStart };
  const next = (problem: Break["problem"]) => ({ session_id: null, seq: last.seq + 1, problem });
  for await (const row of readTrail(reader, tenant)) {
    if (row.seq !== last.seq + 1) return next("missing");
    if (row.hash !== recordHash(last.hash, row)) return next("changed");
    if (heads.some(({ seq, hash }) => seq === row.seq && hash !== row.hash)) return next("rewritten");
    last = row;
    checked.records++;
  }
  return heads.some(({ seq }) => seq > last.seq) ? next("missing") : undefined;
}

async function logsBreak(reader: Reader, tenant: string, head: Head, checked: Checked): Promise<Break | undefined> {
  for (let after: string | undefined = ""; after !== undefined; ) {
    const sessions: (SessionRef & { logged_seq: number })[] = await reader.db
      .selectFrom("sessions")
      .select(["tenant", "id", "logged_seq"])
      .where("tenant", "=", tenant)
      .where("id", ">", after)
      .orderBy("id")
      .limit(limits.auditSessionsAtOnce)
      .execute();
    for (const session of sessions) {
      const found = await logBreak(reader, session, head, checked);
      // One that was deleted while it was being read is not broken.
      if (found && (await findSession(reader, session))) return found;
      checked.sessions++;
    }
    after = sessions[limits.auditSessionsAtOnce - 1]?.id;
    await setImmediate();
  }
  return undefined;
}

async function logBreak(
  reader: Reader,
  session: SessionRef & { logged_seq: number },
  head: Head,
  checked: Checked,
): Promise<Break | undefined> {
  let last: Head = { seq: 0, hash: chainStart };
  const next = (problem: Break["problem"]) => ({ session_id: session.id, seq: last.seq + 1, problem });
  const anchors = anchorsOf(reader, session, head);
  let anchor = (await anchors.next()).value;
  for await (const rows of readRows(reader, session)) {
    for (const row of rows) {
      if (row.seq !== last.seq + 1) return next("missing");
      if (row.hash !== entryHash(session, last.hash, row)) return next("changed");
      if ((await intactPayload(reader, session, row)) === undefined) return next("changed");
      for (; anchor && anchor.seq <= row.seq; anchor = (await anchors.next()).value)
        if (anchor.hash !== row.hash) return next("rewritten");
      last = row;
      checked.entries++;
    }
  }
  return anchor || last.seq < session.logged_seq ? next("missing") : undefined;
}

/** The hashes that the trail has noted for a session's entries, in their order. */
async function* anchorsOf(reader: Reader, { tenant, id }: SessionRef, head: Head): AsyncGenerator<Head, undefined> {
  for await (const row of readTrail(reader, tenant, { equal: { session_id: id } }, { through: head.seq }))
    if (row.entry !== null && row.entry_hash !== null) yield { seq: row.entry, hash: row.entry_hash };
}

/** A session that the trail saw begin and not end, and that is gone. */
async function vanished({ db }: Reader, tenant: string): Promise<Break | undefined> {
  const id = sql.ref<string>("begun.session_id");
  const present = db.selectFrom("sessions").select("id").where("tenant", "=", tenant).where("id", "=", id);
  const ended = db
    .selectFrom("audit_records")
    .select("seq")
    .where((row) => row.and({ tenant, type: "session.deleted" }))
    .where("session_id", "=", id);
  const found = await db
    .selectFrom("audit_records as begun")
    .select("session_id")
    .where("tenant", "=", tenant)
    .where("type", "in", ["session.created", "session.forked"])
    .where((row) => row.not(row.or([row.exists(present), row.exists(ended)])))
    .limit(1)
    .executeTakeFirst();
  return found && { session_id: found.session_id, seq: 1, problem: "missing" };
}
