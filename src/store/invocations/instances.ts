import type { Environment } from "../../protocol/environment.ts";
import { idPattern } from "../../protocol/ids.ts";
import type { DeployedInstance } from "../../protocol/instance.ts";
import { findLocked } from "../locks.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";

export interface InstanceRecord {
  readonly tenant: string;
  readonly instance: DeployedInstance;
  /** As it was when the instance was deployed. */
  readonly environment: Pick<Environment, "id" | "config" | "drover">;
}

const recordIn = ({ body }: { body: string }) => JSON.parse(body) as InstanceRecord;

function rowsOf({ db }: Reader, tenant: string) {
  return db.selectFrom("instances").select("body").where("tenant", "=", tenant);
}

/** Given a transaction, it locks the row until the commit. */
export async function findInstance(
  reader: Reader | Transaction,
  tenant: string,
  by: "id" | "key_id",
  value: string,
): Promise<InstanceRecord | undefined> {
  if (!idPattern.test(value)) return undefined;
  const query = rowsOf(reader, tenant).where(by, "=", value);
  const row = await findLocked(reader, query);
  return row && recordIn(row);
}

/** One that is terminated counts as archived. */
export async function listInstances(
  reader: Reader,
  tenant: string,
  agentIds: readonly string[] | undefined,
  listing: Listing,
): Promise<DeployedInstance[]> {
  const all = rowsOf(reader, tenant);
  const rows = await byAge(agentIds ? all.where("agent_id", "in", ["", ...agentIds]) : all, listing).execute();
  return rows.map((row) => recordIn(row).instance);
}

export async function liveInstances(reader: Reader, tenant: string): Promise<InstanceRecord[]> {
  return (await rowsOf(reader, tenant).where("archived_at", "is", null).orderBy("id").execute()).map(recordIn);
}

/** Those of all tenants that can still start a session. */
export async function usableInstances({ db }: Reader): Promise<InstanceRecord[]> {
  const rows = await db
    .selectFrom("instances as i")
    .innerJoin("tenants as t", "t.id", "i.tenant")
    .innerJoin("environments as e", (join) =>
      join.onRef("e.tenant", "=", "i.tenant").onRef("e.id", "=", "i.environment_id"),
    )
    .select("i.body")
    .where("i.archived_at", "is", null)
    .where("t.archived_at", "is", null)
    .where("e.archived_at", "is", null)
    .execute();
  return rows.map(recordIn);
}

export async function saveInstance(tx: Transaction, record: InstanceRecord): Promise<void> {
  const { id, agent_id, environment_id, key_id, created_at, terminated_at } = record.instance;
  const fixed = { tenant: record.tenant, id, agent_id, environment_id, key_id, created_at: Date.parse(created_at) };
  const changing = { archived_at: terminated_at ? Date.parse(terminated_at) : null, body: JSON.stringify(record) };
  await tx.db
    .insertInto("instances")
    .values({ ...fixed, ...changing })
    .onConflict((conflict) => conflict.columns(["tenant", "id"]).doUpdateSet(changing))
    .execute();
  tx.afterCommit(() => tx.store.signals.emit("instances"));
}

/** The sessions in which these instances have an invocation that has not ended. */
export function busySessionsOf({ db }: Reader, tenant: string, instanceIds: readonly string[]) {
  return db
    .selectFrom("invocations")
    .select(["instance_id", "session_id"])
    .where("tenant", "=", tenant)
    .where("instance_id", "in", ["", ...instanceIds])
    .where("ended_at", "is", null)
    .orderBy("session_id")
    .execute();
}
