import type { z } from "zod";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { DeployedInstance, instanceDeploy, NewInstance } from "../../protocol/instance.ts";
import { limits } from "../../protocol/limits.ts";
import { starterIds } from "../../protocol/starter.ts";
import { timestamp } from "../../protocol/time.ts";
import { liveInstances, saveInstance } from "../../store/invocations/instances.ts";
import { lockName } from "../../store/locks.ts";
import type { Transaction } from "../../store/store.ts";
import { issue } from "../identity/keys.ts";
import { requireScope } from "../identity/reach.ts";
import { requireForCallers } from "../invocations/published.ts";
import { requireAgent, requireEnvironment, requireLive } from "../lookup.ts";
import { requirePrices } from "../managed/budgets.ts";
import { sessionAgentOf } from "../managed/multiagent.ts";
import { patched } from "../managed/normalise.ts";
import { requireAllSound, requirePurpose } from "../managed/soundness.ts";
import type { Starter } from "../managed/start.ts";
import { requireFitForWorker } from "../work/sessions.ts";

type Terms = z.infer<typeof instanceDeploy>;

/** Refuses now, with the deployer's rights, what would otherwise fail at the first invocation. */
export async function deploy(tx: Transaction, call: Starter, agentId: string, terms: Terms): Promise<NewInstance> {
  const { tenant, actor, now } = call;
  const stored = await requireAgent(tx, tenant, agentId, terms.version);
  requireScope(call, "keys:write", "Deploying an instance, which gets a key of its own,");
  if (stored.archived_at) throw invalid(`Agent ${agentId} is archived, and so cannot be deployed.`);
  const agent = await sessionAgentOf(tx, tenant, stored);
  await requireAllSound(agent, call);
  requirePurpose(agent, terms.purpose, "purpose");
  if (terms.budget) await requirePrices(agent, call.models);

  const { environment_id = starterIds.environment, name = agent.name } = terms;
  const { config, drover } = requireLive(await requireEnvironment(tx, tenant, environment_id));
  const isSelfHosted = config.type === "self_hosted";
  if (isSelfHosted) requireFitForWorker(agent, {});
  const { warm = isSelfHosted ? 0 : 1 } = terms;
  if (isSelfHosted && warm > 0) throw invalid("warm: a self-hosted environment has no sandboxes of Drover's");
  await requireRoom(tx, tenant, warm);

  const vault_ids = [...new Set(terms.vault_ids)];
  await requireForCallers(tx, call, vault_ids, "vault_ids");

  const about = { name, expires_in_seconds: terms.key_expires_in_seconds };
  const key = await issue(tx, call, about, { scopes: ["instance:invoke"], agentIds: [agentId] });
  const instance: DeployedInstance = {
    type: "instance",
    id: newId("inst"),
    name,
    agent_id: agentId,
    agent_version: agent.version,
    environment_id,
    vault_ids,
    budget: terms.budget ?? null,
    limits: patched({}, terms.limits),
    purpose: terms.purpose ?? null,
    concurrency: terms.concurrency,
    warm,
    key_id: key.id,
    created_by: actor,
    created_at: timestamp(now),
    terminated_at: null,
  };
  await saveInstance(tx, { tenant, instance, environment: { id: environment_id, config, drover } });
  return { ...instance, open_invocations: 0, warm_sandboxes: 0, warm_error: null, secret: key.secret };
}

async function requireRoom(tx: Transaction, tenant: string, warm: number): Promise<void> {
  await lockName(tx, "instances", tenant);
  const live = await liveInstances(tx, tenant);
  if (live.length >= limits.instancesMax) throw invalid(`This tenant has ${live.length} instances. Terminate one.`);
  const left = limits.reservedSandboxesMax - live.reduce((count, { instance }) => count + instance.warm, 0);
  if (warm > left)
    throw invalid(
      `warm: a tenant's instances keep ${limits.reservedSandboxesMax} sandboxes at most, and ${left} are left`,
    );
}
