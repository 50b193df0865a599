import { isDeepStrictEqual } from "node:util";
import type { Deployment, DeploymentCreate, DeploymentUpdate, StoredDeployment } from "../../protocol/deployment.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { AgentReference } from "../../protocol/multiagent.ts";
import { deploymentIds, saveDeployment } from "../../store/deployments/deployments.ts";
import { findTenant } from "../../store/identity/tenants.ts";
import { rehearse } from "../../store/savepoint.ts";
import type { Transaction } from "../../store/store.ts";
import { requireAgent } from "../lookup.ts";
import { pinAgent, type Starter, stageSession } from "../managed/start.ts";
import type { Staged } from "../route.ts";
import { deploymentView, newDeployment, startOf, updatedDeployment } from "./definition.ts";
import { requireOpenDeployment } from "./lookup.ts";
import { replaceTokens } from "./tokens.ts";

/** A deployment is checked by starting its session and undoing that. So what is saved could run, with its saver's rights. */

async function referenceTo(call: Starter, choice: DeploymentCreate["agent"]): Promise<AgentReference> {
  const { id, version } = await pinAgent(call, choice);
  return { type: "agent", id, version };
}

async function stageRehearsed(
  call: Starter,
  deployment: StoredDeployment,
  save: (tx: Transaction) => Promise<Deployment>,
): Promise<Staged<Deployment>> {
  const session = await stageSession(call, startOf(deployment, deployment.resources));
  return {
    discard: () => session.discard(),
    async change(tx) {
      // Locked first, so that an agent which is being archived takes this deployment with it.
      const { id, archived_at } = await requireAgent(tx, call.tenant, deployment.agent.id);
      if (archived_at) throw invalid(`agent: ${id} is archived, and so cannot start sessions`);
      const saved = await save(tx);
      await rehearse(tx, (part) => session.change(part));
      await session.discard(tx);
      return saved;
    },
  };
}

export async function stageCreation(call: Starter, params: DeploymentCreate): Promise<Staged<Deployment>> {
  const { tenant, vaults, now } = call;
  const deployment = newDeployment(params, await referenceTo(call, params.agent), call);
  return stageRehearsed(call, deployment, async (tx) => {
    // For its lock, under which deployments are counted.
    await findTenant(tx, tenant);
    if ((await deploymentIds(tx, { tenant })).length >= limits.deploymentsPerTenantMax)
      throw invalid(`A tenant can have ${limits.deploymentsPerTenantMax} deployments. Archive one first.`);
    const record = await saveDeployment(tx, tenant, deployment, now);
    await replaceTokens(tx, vaults.safe, record, params.resources ?? []);
    return deploymentView(record, now);
  });
}

export async function stageUpdate(call: Starter, id: string, params: DeploymentUpdate): Promise<Staged<Deployment>> {
  const { store, tenant, vaults, now } = call;
  const seen = (await requireOpenDeployment(store, call, id)).deployment;
  const chosen = params.agent === undefined ? undefined : await referenceTo(call, params.agent);
  const updated = (before: StoredDeployment) => updatedDeployment(before, params, chosen ?? before.agent, call);
  const asked = (deployment: StoredDeployment) => startOf(deployment, deployment.resources);
  const rehearsed = updated(seen);
  return stageRehearsed(call, rehearsed, async (tx) => {
    const deployment = updated((await requireOpenDeployment(tx, call, id)).deployment);
    if (!isDeepStrictEqual(asked(deployment), asked(rehearsed)))
      throw new ApiError(409, `Deployment ${id} was changed by another request meanwhile. Send this one again.`);
    const record = await saveDeployment(tx, tenant, deployment, now);
    if (params.resources !== undefined) await replaceTokens(tx, vaults.safe, record, params.resources ?? []);
    return deploymentView(record, now);
  });
}
