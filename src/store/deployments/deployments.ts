import { isDeepStrictEqual } from "node:util";
import { nextFiring } from "../../protocol/cron.ts";
import type { StoredDeployment } from "../../protocol/deployment.ts";
import { idPattern } from "../../protocol/ids.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";
import type { DeploymentRow } from "../tables/deployments.ts";
import { dropSecretsOf } from "../vaults/vaults.ts";
import { announceChange } from "../webhooks/announce.ts";

export interface DeploymentRef {
  readonly tenant: string;
  readonly id: string;
}

/** A time at which a deployment's schedule matches. */
export interface Firing extends DeploymentRef {
  readonly due_at: number;
}

export interface DeploymentRecord extends Readonly<DeploymentRow> {
  readonly deployment: StoredDeployment;
}

function toRecord(row: DeploymentRow): DeploymentRecord {
  return { ...row, deployment: JSON.parse(row.body) as StoredDeployment };
}

/** Given a transaction, it locks the row. That one lock orders firings against each other, and against changes. */
export async function findDeployment(
  reader: Reader | Transaction,
  { tenant, id }: DeploymentRef,
): Promise<DeploymentRecord | undefined> {
  if (!idPattern.test(id)) return undefined;
  const query = reader.db.selectFrom("deployments").selectAll().where("tenant", "=", tenant).where("id", "=", id);
  const row = await findLocked(reader, query);
  return row && toRecord(row);
}

export interface DeploymentFilter {
  readonly agentId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  readonly status?: DeploymentRow["status"];
}

export async function listDeployments(
  { db }: Reader,
  tenant: string,
  { agentId, agentIds, status }: DeploymentFilter,
  listing: Listing,
): Promise<DeploymentRecord[]> {
  let query = db.selectFrom("deployments").selectAll().where("tenant", "=", tenant);
  if (agentId) query = query.where("agent_id", "=", agentId);
  if (agentIds) query = query.where("agent_id", "in", ["", ...agentIds]);
  if (status) query = query.where("status", "=", status);
  return (await byAge(query, listing).execute()).map(toRecord);
}

/** Of those that are not archived, in the order in which to lock them. */
export async function deploymentIds({ db }: Reader, which: { tenant: string; agent_id?: string }): Promise<string[]> {
  const query = db.selectFrom("deployments").select("id").where("archived_at", "is", null);
  const rows = await query
    .where((row) => row.and(which))
    .orderBy("id")
    .execute();
  return rows.map(({ id }) => id);
}

/** A schedule that goes on as it was keeps its due time. Any other begins now, and makes up for nothing. */
function dueAt(before: DeploymentRecord | undefined, after: StoredDeployment, now: number): number | null {
  if (!after.schedule || after.status === "paused" || after.archived_at) return null;
  if (before?.due_at && isDeepStrictEqual(before.deployment.schedule, after.schedule)) return before.due_at;
  // The clock may have been set back.
  return nextFiring(after.schedule, Math.max(now, before?.fired_at ?? now));
}

export async function saveDeployment(
  tx: Transaction,
  tenant: string,
  deployment: StoredDeployment,
  now: number,
): Promise<DeploymentRecord> {
  const { id, agent, status, drover, created_at, archived_at } = deployment;
  const before = await findDeployment(tx, { tenant, id });
  const changing = {
    agent_id: agent.id,
    status,
    archived_at: archived_at === null ? null : Date.parse(archived_at),
    due_at: dueAt(before, deployment, now),
    body: JSON.stringify(deployment),
  };
  const row = await tx.db
    .insertInto("deployments")
    .values({ tenant, id, end_user: drover.end_user, created_at: Date.parse(created_at), ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .returningAll()
    .executeTakeFirstOrThrow();
  await announceChange(tx, tenant, before, row);
  tx.afterCommit(() => tx.store.signals.emit("scheduled"));
  return toRecord(row);
}

/** Across tenants, the earliest first. */
export function soonestFirings({ db }: Reader, limit: number): Promise<Firing[]> {
  return db
    .selectFrom("deployments")
    .select(["tenant", "id", "due_at"])
    .where("due_at", "is not", null)
    .orderBy("due_at")
    .limit(limit)
    .$narrowType<{ due_at: number }>()
    .execute();
}

/** Makes a locked deployment due at its first firing after `time`. */
export async function passTime(
  { db }: Transaction,
  { tenant, id, deployment: { schedule } }: DeploymentRecord,
  time: number,
  marks: Partial<Pick<DeploymentRow, "fired_at" | "last_run_at">> = {},
): Promise<void> {
  await db
    .updateTable("deployments")
    .set({ due_at: schedule && nextFiring(schedule, time), ...marks })
    .where((row) => row.and({ tenant, id }))
    .execute();
}

/** Returns how many went, each with its runs and tokens. */
export async function eraseDeploymentsOf(tx: Transaction, tenant: string, end_user: string): Promise<number> {
  const theirs = tx.db.deleteFrom("deployments").where((row) => row.and({ tenant, end_user }));
  const erased = await theirs.returning(["id", "body"]).execute();
  for (const { id, body } of erased) {
    await announceChange(tx, tenant, { body }, undefined);
    await tx.db.deleteFrom("deployment_runs").where("tenant", "=", tenant).where("deployment_id", "=", id).execute();
    await dropSecretsOf(tx, { tenant, id });
  }
  return erased.length;
}
