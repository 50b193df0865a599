import {
  type DeploymentRecord,
  deploymentIds,
  findDeployment,
  saveDeployment,
} from "../../store/deployments/deployments.ts";
import type { Transaction } from "../../store/store.ts";
import { dropSecretsOf } from "../../store/vaults/vaults.ts";
import { asArchived } from "../managed/normalise.ts";

/** The API shows an archived deployment as active. Its tokens have no further use, and go. */
export async function archiveDeployment(
  tx: Transaction,
  record: DeploymentRecord,
  now: number,
): Promise<DeploymentRecord> {
  await dropSecretsOf(tx, record);
  const archived = asArchived(record.deployment, now);
  return saveDeployment(tx, record.tenant, { ...archived, status: "active", paused_reason: null }, now);
}

export async function archiveDeploymentsOf(
  tx: Transaction,
  tenant: string,
  agent_id: string,
  now: number,
): Promise<void> {
  for (const id of await deploymentIds(tx, { tenant, agent_id })) {
    const record = await findDeployment(tx, { tenant, id });
    if (record?.agent_id === agent_id) await archiveDeployment(tx, record, now);
  }
}
