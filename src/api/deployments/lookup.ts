import { invalid, notFound } from "../../protocol/errors.ts";
import { type DeploymentRecord, findDeployment } from "../../store/deployments/deployments.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Reader } from "../../store/store.ts";

/** An update can give a deployment another agent, so reach is checked on the row that is used. */
export async function requireDeployment(
  reader: Reader,
  { tenant, agentIds }: Caller,
  id: string,
): Promise<DeploymentRecord> {
  const record = await findDeployment(reader, { tenant, id });
  if (!record || agentIds?.includes(record.agent_id) === false) throw notFound("deployment", id);
  return record;
}

export async function requireOpenDeployment(reader: Reader, caller: Caller, id: string): Promise<DeploymentRecord> {
  const record = await requireDeployment(reader, caller, id);
  if (record.archived_at) throw invalid(`Deployment ${id} is archived, and so can neither change nor run.`);
  return record;
}
