import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { defaultTenant } from "../../protocol/ids.ts";
import type { DeploymentRecord } from "../../store/deployments/deployments.ts";
import { type Caller, findKey, unstoredKeys } from "../../store/identity/keys.ts";
import { findTenant } from "../../store/identity/tenants.ts";
import type { Reader } from "../../store/store.ts";
import { callerOf, operator } from "../auth.ts";

/** The rights that a deployment's owner has now. The key is looked up for each run, so runs end with it. */
export async function ownerOf(reader: Reader, { tenant, deployment }: DeploymentRecord, now: number): Promise<Caller> {
  if ((await findTenant(reader, tenant))?.archived_at)
    throw invalid(`Tenant ${tenant} is archived.`, "workspace_archived");
  const { key_id } = deployment.drover;
  if (key_id in unstoredKeys) return { ...operator(key_id), tenant };
  // The operator's key belongs to the default tenant, and acts in any.
  const key = (await findKey(reader, tenant, key_id)) ?? (await findKey(reader, defaultTenant, key_id));
  if (!key || (key.tenant !== tenant && !key.operator)) throw ended(`Key ${key_id} does not exist.`);
  try {
    return { ...callerOf(key, now), tenant };
  } catch (error) {
    throw ended(messageOf(error));
  }
}

function ended(cause: string): ApiError {
  const remedy = "It owns this deployment. Update the deployment with another key, which then owns it.";
  return new ApiError(403, `${cause} ${remedy}`, { reason: "key_ended" });
}
