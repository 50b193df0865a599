import { ApiError, notFound } from "../../protocol/errors.ts";
import type { DeployedInstance } from "../../protocol/instance.ts";
import { findResource } from "../../store/catalog.ts";
import { busySessionsOf, findInstance, type InstanceRecord } from "../../store/invocations/instances.ts";
import { requireScope } from "../identity/reach.ts";
import type { Target } from "../invocations/invoke.ts";
import { publicationOf, targetOf } from "../invocations/published.ts";
import type { Starter } from "../managed/start.ts";
import { requireInstance } from "./lookup.ts";

/** What a key invokes: its own instance, the instance that an owner names, or else the agent as it is published. */
export async function requireTarget(call: Starter, agentId: string, instanceId: string | undefined): Promise<Target> {
  const { store, tenant, actor, scopes } = call;
  if (scopes.includes("instance:invoke")) {
    const own = await findInstance(store, tenant, "key_id", actor);
    if (!own || own.instance.id !== (instanceId ?? own.instance.id))
      throw notFound("instance of this agent", instanceId ?? "");
    return instanceTarget(own);
  }
  if (instanceId === undefined) {
    const agent = await findResource(store, "agents", tenant, agentId);
    if (agent && publicationOf(agent)) return targetOf(agent);
    const { message } = notFound("published agent", agentId);
    throw new ApiError(404, `${message} To invoke an instance, use its key or give instance_id.`);
  }
  // Such a key could start the same session by itself.
  requireScope(call, "sessions:write", "Invoking an instance without its own key");
  const record = await requireInstance(store, tenant, agentId, instanceId);
  if (record.instance.vault_ids.length > 0) requireScope(call, "vaults:use", "Invoking an instance that has vaults");
  return instanceTarget(record);
}

function instanceTarget({ tenant, instance, environment }: InstanceRecord): Target {
  const { id, agent_id, agent_version, vault_ids, budget, limits, purpose, concurrency } = requireDeployed(instance);
  return {
    start: {
      agent: { type: "agent", id: agent_id, version: agent_version },
      environment_id: environment.id,
      environment,
      instance_id: id,
      vault_ids,
      budget,
      drover: { limits, purpose: purpose ?? undefined },
    },
    async onOpen(tx) {
      requireDeployed((await requireInstance(tx, tenant, agent_id, id)).instance);
      if ((await busySessionsOf(tx, tenant, [id])).length > concurrency)
        throw new ApiError(
          429,
          `Instance ${id} takes ${concurrency} at once. Try again when an invocation has ended.`,
          { code: "concurrency" },
        );
    },
  };
}

function requireDeployed(instance: DeployedInstance): DeployedInstance {
  if (!instance.terminated_at) return instance;
  throw new ApiError(409, `Instance ${instance.id} was terminated at ${instance.terminated_at}.`);
}
