import type { Change } from "../../protocol/entries.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { asksOf, settles } from "../../session/attention.ts";
import type { SessionState } from "../../session/state.ts";
import { batchesOf } from "../batches.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { ApprovalRow } from "../tables/lists.ts";

/** The inbox of approvals: a row for each thing that a session wants of a person, for as long as it does. */

/** Makes a locked session's rows those of its state, less what the changes in its inbox have settled. */
export async function saveApprovals(
  tx: Transaction,
  session: SessionRef,
  state: SessionState,
  waiting: readonly Change[],
): Promise<void> {
  const rows = asksOf(state)
    .filter((ask) => !waiting.some((change) => settles(change, ask)))
    .map(({ id, kind, tool, marks, expiresAt }) => ({
      tenant: session.tenant,
      session_id: session.id,
      id: id ?? session.id,
      agent_id: state.settings.agent.id,
      kind,
      tool,
      marks: JSON.stringify(marks),
      created_at: state.at,
      expires_at: expiresAt ?? null,
    }));
  await deleteOf(tx, session)
    .where("id", "not in", ["", ...rows.map(({ id }) => id)])
    .execute();
  for (const batch of batchesOf(rows))
    await tx.db
      .insertInto("approvals")
      .values(batch)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
}

/** Takes out what these changes settle, without waiting for a brain. */
export async function settleApprovals(tx: Transaction, session: SessionRef, changes: readonly Change[]): Promise<void> {
  const open = await approvalsOf(tx, session.tenant, [session.id]);
  const settled = open.filter((row) => changes.some((change) => settles(change, row))).map(({ id }) => id);
  if (settled.length > 0) await deleteOf(tx, session).where("id", "in", settled).execute();
}

function deleteOf({ db }: Transaction, { tenant, id }: SessionRef) {
  return db.deleteFrom("approvals").where((row) => row.and({ tenant, session_id: id }));
}

/** Oldest first. */
export async function approvalsOf({ db }: Reader, tenant: string, sessionIds: readonly string[]) {
  const rows = await db
    .selectFrom("approvals")
    .selectAll()
    .where("tenant", "=", tenant)
    .where("session_id", "in", ["", ...sessionIds])
    .execute();
  // Asked for this order, SQLite would read all of the tenant's rows by age.
  return rows.sort((a, b) => a.created_at - b.created_at || (a.id < b.id ? -1 : 1));
}

export interface ApprovalFilter {
  readonly sessionId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  /** What has expired by then is left out, even if no brain has closed it yet. */
  readonly now: number;
}

function open({ db }: Reader, tenant: string, { sessionId, agentIds, now }: ApprovalFilter) {
  const query = db
    .selectFrom("approvals")
    .where((row) => row.and({ tenant, session_id: sessionId }))
    .where((row) => row.or([row("expires_at", "is", null), row("expires_at", ">", now)]));
  return agentIds ? query.where("agent_id", "in", ["", ...agentIds]) : query;
}

export function listApprovals(
  reader: Reader,
  tenant: string,
  filter: ApprovalFilter,
  listing: Listing,
): Promise<ApprovalRow[]> {
  return byAge(open(reader, tenant, filter).selectAll(), { ...listing, includeArchived: true }).execute();
}

export async function countApprovals(reader: Reader, tenant: string, filter: ApprovalFilter): Promise<number> {
  const { total } = await open(reader, tenant, filter)
    .select(({ fn }) => fn.countAll<number>().as("total"))
    .executeTakeFirstOrThrow();
  return total;
}
