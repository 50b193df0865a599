import { isDeepStrictEqual } from "node:util";
import { type Agent, agentCreate } from "../../protocol/agent.ts";
import { declaredPart } from "../../protocol/apply.ts";
import { ApiError, describeProblem, invalid, messageOf } from "../../protocol/errors.ts";
import type { Imported, ImportedAgent } from "../../protocol/imports.ts";
import { limits } from "../../protocol/limits.ts";
import {
  addAgentVersion,
  findResource,
  isAgentOfAnotherTenant,
  listAgentVersions,
  saveAgentVersion,
} from "../../store/catalog.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Transaction } from "../../store/store.ts";
import { newAgent } from "../managed/agents.ts";
import { sessionAgentOf, withMultiagent } from "../managed/multiagent.ts";
import { requireSound } from "../managed/soundness.ts";
import type { Starter } from "../managed/start.ts";
import { requireVersions } from "../skills/versions.ts";

type Version = ImportedAgent["versions"][number];

/**
 * Adds the versions that are missing, under their own numbers. An old one that cannot come leaves a gap. If the latest
 * cannot, none does, as an older one would take its place.
 */
export async function importAgent(
  tx: Transaction,
  call: Starter,
  given: ImportedAgent,
): Promise<Omit<Imported, "type">> {
  const { tenant } = call;
  const [latest, ...older] = given.versions.toSorted((a, b) => b.version - a.version);
  if (!latest || new Set(given.versions.map(({ version }) => version)).size < given.versions.length)
    throw invalid("versions: must each have a number of their own");
  const here = await findResource(tx, "agents", tenant, given.id);
  if (!here) await requireFreeId(tx, call, given.id);
  const range = { newest: latest.version, limit: limits.importVersionsMax };
  const known = here ? await listAgentVersions(tx, tenant, here, range) : [];
  const isMissing = ({ version }: Version) => !known.some((each) => each.version === version);

  if (here) {
    // Where the two have gone separate ways, the source's next version does not follow from this one.
    const [ours] = known;
    const theirs = given.versions.find(({ version }) => version === ours?.version);
    const compared = theirs && (await agentAt(tx, call, given, theirs).catch(unlessRefused));
    const isSame = compared && ours && isDeepStrictEqual(declaredPart(ours), declaredPart(compared));
    if (!isSame || (isMissing(latest) && (here.archived_at || here.version !== ours.version)))
      return { outcome: "differs", left_out: [] };
  }

  let hasGrown = isMissing(latest);
  if (hasGrown) await saveAgentVersion(tx, tenant, await soundAgentAt(tx, call, given, latest));
  const left_out: string[] = [];
  for (const version of older.filter(isMissing)) {
    const agent = await soundAgentAt(tx, call, given, version).catch((error: unknown) => {
      unlessRefused(error);
      left_out.push(`version ${version.version}: ${messageOf(error)}`);
    });
    if (agent) await addAgentVersion(tx, tenant, agent);
    hasGrown ||= !!agent;
  }
  const isAhead = here && (here.version > latest.version || !here.archived_at !== !given.archived_at);
  return { outcome: !here ? "added" : hasGrown ? "extended" : isAhead ? "differs" : "unchanged", left_out };
}

/** A public card is found by the id alone. */
export async function requireFreeId(tx: Transaction, { tenant, operator }: Caller, id: string): Promise<void> {
  if (!operator && (await isAgentOfAnotherTenant(tx, tenant, id)))
    throw invalid("id: is in use on this server, so only its operator can import this agent");
}

function unlessRefused(error: unknown): undefined {
  if (!(error instanceof ApiError)) throw error;
}

async function agentAt(tx: Transaction, call: Starter, given: ImportedAgent, at: Version): Promise<Agent> {
  const { data, error } = agentCreate.safeParse(at.definition);
  if (error) throw invalid(describeProblem(error, "definition"));
  if (data.drover?.publish) throw invalid("drover.publish: an import publishes nothing");
  const { id, created_at, archived_at } = given;
  const own = { id, version: at.version, created_at, updated_at: at.updated_at, archived_at };
  return withMultiagent(tx, call, { ...newAgent(data, call.models, call.now), ...own }, data.multiagent);
}

async function soundAgentAt(tx: Transaction, call: Starter, given: ImportedAgent, at: Version): Promise<Agent> {
  const agent = await agentAt(tx, call, given, at);
  await requireSound(await sessionAgentOf(tx, call.tenant, agent, { isChecked: true }), call);
  await requireVersions(tx, call.tenant, agent.skills);
  return agent;
}
