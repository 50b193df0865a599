import type { Agent, Publication } from "../../protocol/agent.ts";
import { ApiError, notFound } from "../../protocol/errors.ts";
import { limits as bounds } from "../../protocol/limits.ts";
import { starterIds } from "../../protocol/starter.ts";
import { findResource, listPublished } from "../../store/catalog.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { noteChange } from "../../store/invocations/abilities.ts";
import { countInvocations } from "../../store/invocations/invocations.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { requireEndUser } from "../identity/attaching.ts";
import { requireAgentInReach, requireScope } from "../identity/reach.ts";
import { requireEnvironment, requireLive } from "../lookup.ts";
import { requirePrices } from "../managed/budgets.ts";
import { sessionAgentOf } from "../managed/multiagent.ts";
import { requirePurpose } from "../managed/soundness.ts";
import type { Services } from "../route.ts";
import { requireOpenVault } from "../vaults/lookup.ts";
import type { Target } from "./invoke.ts";

/** Undefined unless callers may invoke it. */
export function publicationOf({ drover: { publish }, archived_at }: Agent): Publication | undefined {
  if (!publish || archived_at) return undefined;
  return publish === true ? {} : publish;
}

/** To a caller, an agent that is not published does not exist. */
export async function requirePublished(reader: Reader, caller: Caller, id: string): Promise<Agent> {
  requireAgentInReach(caller, id);
  const agent = await findResource(reader, "agents", caller.tenant, id);
  if (!agent || !publicationOf(agent)) throw notFound("published agent", id);
  return agent;
}

/** Those within the caller's reach, oldest first. */
export async function publishedAgents(reader: Reader, { tenant, agentIds }: Caller): Promise<Agent[]> {
  const agents = (await listPublished(reader, { tenant })).map(({ agent }) => agent);
  return agents.filter((agent) => publicationOf(agent) && (agentIds?.includes(agent.id) ?? true));
}

/** Agents that follow a skill's latest version have a new card whenever that is another. */
export async function noteNewSkill(tx: Transaction, tenant: string, skillId: string): Promise<void> {
  for (const { agent } of await listPublished(tx, { tenant }))
    if (agent.skills.some(({ skill_id, version }) => skill_id === skillId && version === "latest"))
      await noteChange(tx, tenant, agent.id, "version");
}

/** A published agent, with its sessions set up as its owner said. */
export function targetOf(agent: Agent): Target {
  const { concurrency = bounds.callerConcurrency, ...terms } = publicationOf(agent) ?? {};
  const { environment_id = starterIds.environment, vault_ids, budget, limits, purpose } = terms;
  const version = { type: "agent", id: agent.id, version: agent.version } as const;
  return {
    start: { agent: version, environment_id, vault_ids, budget, drover: { limits, purpose } },
    async onOpen(tx, { tenant, actor }) {
      if ((await countInvocations(tx, tenant, { keyId: actor, agentIds: [agent.id], isOpen: true })) > concurrency)
        throw new ApiError(429, `Agent ${agent.id} takes ${concurrency} at once from a key. End or cancel one first.`, {
          code: "concurrency",
        });
    },
  };
}

/** Whoever saves a published agent decides what is done with its vaults, whichever field they change. */
export async function requirePublishable(
  reader: Reader,
  caller: Caller & Pick<Services, "models">,
  agent: Agent,
): Promise<void> {
  const { environment_id, vault_ids = [], purpose, budget } = publicationOf(agent) ?? {};
  requirePurpose(agent, purpose, "drover.publish.purpose");
  if (budget)
    await requirePrices(await sessionAgentOf(reader, caller.tenant, agent, { isChecked: true }), caller.models);
  if (environment_id !== undefined) requireLive(await requireEnvironment(reader, caller.tenant, environment_id));
  await requireForCallers(reader, caller, vault_ids, "drover.publish.vault_ids");
}

/** Vaults that every caller's session is to get. */
export async function requireForCallers(reader: Reader, owner: Caller, vaultIds: readonly string[], field: string) {
  if (vaultIds.length > 0) requireScope(owner, "vaults:use", `Giving callers' sessions the vaults of ${field}`);
  for (const id of vaultIds.toSorted()) {
    const { drover } = await requireOpenVault(reader, owner.tenant, id);
    requireEndUser(drover.end_user, null, `${field}: vault ${id}`);
  }
}
