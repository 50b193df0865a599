import { auditFactsOf, type Carried, carriedAfter, nothingCarried } from "../../policy/audit-facts.ts";
import { type AuditConfig, type Conduct, type Finding, noConduct, watch } from "../../policy/audit-rules.ts";
import { type AuditFact, ownActor } from "../../protocol/audit.ts";
import type { Change, Entry, Fact } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { type Meters, readAll } from "../../session/meter.ts";
import { addSpend } from "../admission/usage.ts";
import { intactPayload, readRows } from "../log.ts";
import type { SessionRow } from "../schema.ts";
import type { Reader, Transaction } from "../store.ts";
import { addToRollups, type Counted } from "./rollups.ts";
import { appendRecords, type NewRecord, pseudonymOf } from "./trail.ts";

/**
 * A session's part of the trail, of the overview and of what quotas count. They and its cursor move in one transaction, so
 * nothing is lost or repeated.
 */

export const auditedColumns = ["tenant", "id", "agent_id", "key_id", "end_user", "audited_seq", "logged_seq"] as const;
export type Audited = Pick<SessionRow, (typeof auditedColumns)[number]>;

interface AuditState {
  readonly carried: Carried;
  readonly conduct: Conduct;
  readonly meters: Meters;
}

/** What the entries after a session's cursor, and up to `through`, add to the trail. */
export interface Stretch {
  readonly session: Audited;
  readonly through: number;
  readonly records: readonly NewRecord[];
  readonly findings: readonly Finding[];
  readonly counted: readonly Counted[];
  readonly bytes: number;
  readonly state: AuditState;
}

const firstState: AuditState = { carried: nothingCarried, conduct: noConduct, meters: {} };

async function findState({ db }: Reader, { tenant, id }: Audited): Promise<AuditState> {
  const row = await db
    .selectFrom("audit_states")
    .select("body")
    .where((each) => each.and({ tenant, session_id: id }))
    .executeTakeFirst();
  return row ? (JSON.parse(row.body) as AuditState) : firstState;
}

export async function readStretch(reader: Reader, session: Audited, config: AuditConfig): Promise<Stretch> {
  const through = Math.min(session.logged_seq, session.audited_seq + limits.logBatchEntries);
  const rows = (
    await Array.fromAsync(readRows(reader, session, { from: session.audited_seq + 1, to: through }))
  ).flat();
  let { carried, conduct, meters } = await findState(reader, session);
  const records: NewRecord[] = [];
  const findings: Finding[] = [];
  const counted: Counted[] = [];
  let bytes = 0;
  for (const row of rows) {
    const payload = await intactPayload(reader, session, row);
    bytes += Buffer.byteLength(payload ?? "");
    const fact = payload === undefined ? undefined : (JSON.parse(payload) as Fact);
    // Damage must not keep the rest of the log out of the trail, or the session from being deleted.
    const facts: AuditFact[] = fact ? auditFactsOf(carried, fact) : [{ type: "entry.damaged" }];
    if (fact) {
      const entry = { id: row.id, at: row.at, thread: row.thread, fact };
      carried = carriedAfter(carried, entry);
      const { model, tally, ...reading } = readAll(meters, entry);
      meters = reading.meters;
      if (tally) counted.push({ at: row.at, model, tally });
    }
    // Each record vouches for the log up to its entry, and the last entry must have one.
    if (facts.length === 0 && row === rows.at(-1)) facts.push({ type: "session.anchored" });

    const place = { at: row.at, entry: row.seq, entry_hash: row.hash };
    for (const each of facts) {
      records.push({ ...each, ...place, actor: row.actor });
      const { finding, ...watched } = watch(conduct, each, row.at, config);
      conduct = watched.conduct;
      if (!finding) continue;
      findings.push(finding);
      records.push({ type: "session.flagged", rule: finding.rule, outcome: finding.action, ...place, actor: ownActor });
    }
  }
  return { session, through, records, findings, counted, bytes, state: { carried, conduct, meters } };
}

/**
 * The stretches are of one tenant's sessions, in the order of their ids, which is that of their locks. Returns those that
 * were saved: not one whose session is gone, or whose cursor has moved since it was read.
 */
export async function saveStretches(tx: Transaction, stretches: readonly Stretch[]): Promise<Stretch[]> {
  const moved = await Promise.all(stretches.map((stretch) => moveCursor(tx, stretch)));
  const saved = stretches.filter((_, index) => moved[index]);
  if (!saved[0]) return [];
  const { tenant } = saved[0].session;
  await saveStates(tx, saved);
  const records: NewRecord[] = [];
  for (const stretch of saved) records.push(...(await ofSession(tx, stretch.session, stretch.records)));
  await appendRecords(tx, tenant, records);
  for (const [agent_id, own] of Map.groupBy(saved, ({ session }) => session.agent_id))
    await addToRollups(
      tx,
      { tenant, agent_id },
      own.flatMap(({ counted }) => counted),
    );
  for (const [end_user, own] of Map.groupBy(saved, ({ session }) => session.end_user))
    await addSpend(
      tx,
      { tenant, end_user },
      own.flatMap(({ counted }) => counted).sort((a, b) => a.at - b.at),
    );
  return saved;
}

async function moveCursor(
  { db }: Transaction,
  { session: { tenant, id, audited_seq }, through }: Stretch,
): Promise<boolean> {
  const { numUpdatedRows } = await db
    .updateTable("sessions")
    .set({ audited_seq: through })
    .where((row) => row.and({ tenant, id, audited_seq }))
    .executeTakeFirst();
  return numUpdatedRows > 0n;
}

async function saveStates(
  { db }: Transaction,
  states: readonly { session: SessionRef; state: AuditState; bytes: number }[],
) {
  await db
    .insertInto("audit_states")
    .values(
      states.map(({ session, state, bytes }) => ({
        tenant: session.tenant,
        session_id: session.id,
        body: JSON.stringify(state),
        log_bytes: bytes,
      })),
    )
    .onConflict((conflict) =>
      conflict.columns(["tenant", "session_id"]).doUpdateSet((row) => ({
        body: row.ref("excluded.body"),
        log_bytes: row("audit_states.log_bytes", "+", row.ref("excluded.log_bytes")),
      })),
    )
    .execute();
}

/** The trail passes over what a fork or an import has copied. That takes room all the same, which what is returned counts. */
export function prepareCopied(session: SessionRef, entries: readonly Entry[]): (tx: Transaction) => Promise<void> {
  const bytes = entries.reduce((sum, { fact }) => sum + Buffer.byteLength(JSON.stringify(fact)), 0);
  return (tx) => saveStates(tx, [{ session, state: firstState, bytes }]);
}

/** Adds whose session it is to each record. */
async function ofSession(tx: Transaction, session: Audited, records: readonly NewRecord[]): Promise<NewRecord[]> {
  const { tenant, id: session_id, agent_id, key_id, end_user } = session;
  const pseudonym = end_user === null ? null : await pseudonymOf(tx, tenant, end_user);
  return records.map((record) => ({ ...record, session_id, agent_id, key_id, pseudonym }));
}

export async function appendOfSession(tx: Transaction, session: Audited, records: readonly NewRecord[]): Promise<void> {
  await appendRecords(tx, session.tenant, await ofSession(tx, session, records));
}

export interface Deletion {
  readonly cause: "request" | "expiry" | "erasure";
  readonly actor: string;
  readonly now: number;
}

/** Takes the rest of a locked session's log into the trail, before that log goes. */
export async function auditDeletion(tx: Transaction, session: Audited, { cause, actor, now }: Deletion): Promise<void> {
  for (let behind = session; behind.audited_seq < behind.logged_seq; ) {
    const stretch = await readStretch(tx, behind, tx.store.audit);
    await saveStretches(tx, [stretch]);
    behind = { ...behind, audited_seq: stretch.through };
  }
  const deleted = { type: "session.deleted", outcome: cause, actor, at: now } as const;
  await appendOfSession(tx, session, [...(await unloggedUses(tx, session)), deleted]);
  await tx.db
    .deleteFrom("audit_states")
    .where((row) => row.and({ tenant: session.tenant, session_id: session.id }))
    .execute();
}

/** A session can end with messages in its inbox. Only the trail then leads an erasure to the uploads that they named. */
async function unloggedUses(tx: Transaction, session: Audited): Promise<NewRecord[]> {
  const { carried } = await findState(tx, session);
  const waiting = await tx.db
    .selectFrom("inbox")
    .select(["actor", "at", "payload"])
    .where((row) => row.and({ tenant: session.tenant, session_id: session.id }))
    .orderBy("seq")
    .execute();
  return waiting.flatMap(({ payload, ...by }) =>
    auditFactsOf(carried, JSON.parse(payload) as Change)
      .filter(({ type }) => type === "file.used")
      .map((use) => ({ ...use, ...by })),
  );
}
