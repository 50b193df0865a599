import type { DeploymentRun, Trigger } from "../../protocol/deployment.ts";
import { idPattern } from "../../protocol/ids.ts";
import { byAge, type Listing } from "../paging.ts";
import type { Reader, Transaction } from "../store.ts";

export async function insertRun({ db }: Transaction, tenant: string, run: DeploymentRun): Promise<void> {
  const { id, deployment_id, agent, trigger_context: trigger, session_id, created_at } = run;
  await db
    .insertInto("deployment_runs")
    .values({
      tenant,
      id,
      deployment_id,
      agent_id: agent.id,
      scheduled_at: trigger.type === "schedule" ? Date.parse(trigger.scheduled_at) : null,
      session_id,
      created_at: Date.parse(created_at),
      body: JSON.stringify(run),
    })
    .execute();
}

function runsOf({ db }: Reader, tenant: string) {
  return db.selectFrom("deployment_runs").select("body").where("tenant", "=", tenant);
}

export async function findRun(reader: Reader, tenant: string, id: string): Promise<DeploymentRun | undefined> {
  if (!idPattern.test(id)) return undefined;
  const row = await runsOf(reader, tenant).where("id", "=", id).executeTakeFirst();
  return row && (JSON.parse(row.body) as DeploymentRun);
}

export interface RunFilter {
  readonly deploymentId?: string;
  /** Any of these. */
  readonly agentIds?: readonly string[];
  readonly hasError?: boolean;
  readonly trigger?: Trigger["type"];
}

export async function listRuns(
  reader: Reader,
  tenant: string,
  { deploymentId, agentIds, hasError, trigger }: RunFilter,
  listing: Listing,
): Promise<DeploymentRun[]> {
  let query = runsOf(reader, tenant);
  if (deploymentId) query = query.where("deployment_id", "=", deploymentId);
  if (agentIds) query = query.where("agent_id", "in", ["", ...agentIds]);
  if (hasError !== undefined) query = query.where("session_id", hasError ? "is" : "is not", null);
  if (trigger) query = query.where("scheduled_at", trigger === "manual" ? "is" : "is not", null);
  // Runs are never archived, and have no column for it.
  const rows = await byAge(query, { ...listing, includeArchived: true }).execute();
  return rows.map(({ body }) => JSON.parse(body) as DeploymentRun);
}
