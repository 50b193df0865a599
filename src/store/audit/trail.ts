import { setImmediate } from "node:timers/promises";
import type { AuditDetail, AuditFact, AuditRecord, AuditType, Head } from "../../protocol/audit.ts";
import { randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { storable } from "../../protocol/text.ts";
import { timestamp } from "../../protocol/time.ts";
import { chainStart, recordHash } from "../chain.ts";
import { insertMany } from "../insert-many.ts";
import { isWithin, type TimeBounds } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { AuditRow } from "../tables/audit.ts";

/** The audit trail: one hash chain for each tenant. It is only ever appended to. */

export interface NewRecord
  extends AuditFact,
    Partial<Pick<AuditRow, "key_id" | "pseudonym" | "agent_id" | "session_id" | "entry" | "entry_hash">> {
  readonly at: number;
  readonly actor: string;
}

/** It locks the trail until the commit, so whoever also locks sessions must have done that first. */
export async function appendRecords(tx: Transaction, tenant: string, records: readonly NewRecord[]): Promise<Head> {
  const { db } = tx;
  let head: Head = await db
    .insertInto("audit_heads")
    .values({ tenant, seq: 0, hash: chainStart })
    .onConflict((conflict) => conflict.column("tenant").doUpdateSet({ tenant }))
    .returning(["seq", "hash"])
    .executeTakeFirstOrThrow();
  const rows = records.map((record) => {
    const row = toRow(tenant, head.seq + 1, record);
    head = { seq: row.seq, hash: recordHash(head.hash, row) };
    return { ...row, hash: head.hash };
  });
  await insertMany(tx, "audit_records", rows);
  await db.updateTable("audit_heads").set(head).where("tenant", "=", tenant).execute();
  return head;
}

/** The hash must fit the row as it is read back. */
const column = (text: string | undefined) => (text === undefined ? null : storable(text));

function toRow(tenant: string, seq: number, record: NewRecord): Omit<AuditRow, "hash"> {
  return {
    tenant,
    seq,
    at: record.at,
    type: record.type,
    actor: record.actor,
    key_id: record.key_id ?? null,
    pseudonym: record.pseudonym ?? null,
    agent_id: record.agent_id ?? null,
    session_id: record.session_id ?? null,
    entry: record.entry ?? null,
    entry_hash: record.entry_hash ?? null,
    call_id: column(record.call_id),
    tool: column(record.tool),
    host: column(record.host),
    rule: column(record.rule),
    outcome: column(record.outcome),
    subject: column(record.subject),
    detail: record.detail ? JSON.stringify(record.detail) : null,
  };
}

export async function findHead({ db }: Reader, tenant: string): Promise<Head> {
  const query = db.selectFrom("audit_heads").select(["seq", "hash"]).where("tenant", "=", tenant);
  return (await query.executeTakeFirst()) ?? { seq: 0, hash: chainStart };
}

/** It is random, so once its row has gone nothing leads from a name to it, or back. */
export async function pseudonymOf({ db }: Transaction, tenant: string, end_user: string): Promise<string> {
  const { id } = await db
    .insertInto("pseudonyms")
    .values({ tenant, id: `usr_${randomText(24)}`, end_user })
    .onConflict((conflict) => conflict.columns(["tenant", "end_user"]).doUpdateSet({ end_user }))
    .returning("id")
    .executeTakeFirstOrThrow();
  return id;
}

type Matched = "actor" | "key_id" | "pseudonym" | "agent_id" | "session_id" | "call_id" | "tool" | "host" | "rule";

export interface AuditFilter {
  readonly equal?: Partial<Record<Matched | "outcome" | "subject" | "end_user", string>>;
  readonly types?: readonly AuditType[];
  readonly at?: TimeBounds;
}

export interface AuditRange {
  readonly order?: "asc" | "desc";
  /** Beyond this position, in that order. */
  readonly after?: number;
  readonly through?: number;
}

export type FoundRow = AuditRow & Pick<AuditRecord, "end_user">;

/** A filter that no index serves reads a slice at a time, with a rest after each, as SQLite holds up every session meanwhile. */
export async function listRows(
  reader: Reader,
  tenant: string,
  filter: AuditFilter,
  range: AuditRange,
  limit: number,
): Promise<FoundRow[]> {
  if (isIndexed(filter)) return selectRows(reader, tenant, filter, range, limit);
  const { order = "asc", after, through = Infinity } = range;
  const last = Math.min(through, (await findHead(reader, tenant)).seq);
  let [low, high] = order === "asc" ? [after ?? 0, last] : [0, Math.min(last, (after ?? Infinity) - 1)];
  const found: FoundRow[] = [];
  while (low < high && found.length < limit) {
    const size = Math.min(high - low, limits.searchSliceRows);
    const above = order === "asc" ? low : high - size;
    found.push(
      ...(await selectRows(reader, tenant, filter, { order, above, through: above + size }, limit - found.length)),
    );
    if (order === "asc") low += size;
    else high -= size;
    await setImmediate();
  }
  return found;
}

function isIndexed({ equal = {}, types = [], at = {} }: AuditFilter): boolean {
  if (equal.session_id || equal.end_user || equal.pseudonym || equal.subject) return true;
  return types.length === 0 && Object.values({ ...equal, ...at }).every((value) => value === undefined);
}

function selectRows(
  { db }: Reader,
  tenant: string,
  { equal = {}, types, at = {} }: AuditFilter,
  { order = "asc", after, above, through }: AuditRange & { readonly above?: number },
  limit: number,
): Promise<FoundRow[]> {
  const bounds = [
    ["seq", order === "asc" ? ">" : "<", after],
    ["seq", ">", above],
    ["seq", "<=", through],
  ] as const;
  const all = db
    .selectFrom("audit_records as records")
    .leftJoin("pseudonyms", (join) =>
      join.onRef("pseudonyms.tenant", "=", "records.tenant").onRef("pseudonyms.id", "=", "records.pseudonym"),
    )
    .selectAll("records")
    .select("end_user")
    .where("records.tenant", "=", tenant)
    .where((row) => row.and(equal))
    .where(isWithin("at", at));
  return bounds
    .reduce(
      (query, [column, operator, value]) => (value === undefined ? query : query.where(column, operator, value)),
      types?.length ? all.where("type", "in", types) : all,
    )
    .orderBy("seq", order)
    .limit(limit)
    .execute();
}

/** Oldest first, a batch at a time. */
export async function* readTrail(
  reader: Reader,
  tenant: string,
  filter: AuditFilter = {},
  { after, through }: Omit<AuditRange, "order"> = {},
): AsyncGenerator<FoundRow> {
  while (true) {
    const rows = await listRows(reader, tenant, filter, { after, through }, limits.auditBatchRecords);
    yield* rows;
    after = rows[limits.auditBatchRecords - 1]?.seq;
    if (after === undefined) return;
    await setImmediate();
  }
}

export function toRecord({ tenant: _tenant, ...row }: FoundRow): AuditRecord {
  const detail = row.detail === null ? null : (JSON.parse(row.detail) as AuditDetail);
  return { ...row, at: timestamp(row.at), detail };
}
