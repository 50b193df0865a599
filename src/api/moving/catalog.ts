import { z } from "zod";
import { type Agent, agentCreate, type SessionAgent } from "../../protocol/agent.ts";
import { type Environment, environmentCreate } from "../../protocol/environment.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import * as field from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import { type AgentReference, type Multiagent, mapMembers } from "../../protocol/multiagent.ts";
import { timestamp } from "../../protocol/time.ts";
import type { TreeRef } from "../../protocol/tree.ts";
import { findResource, saveAgentVersion, saveResource } from "../../store/catalog.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { findImage } from "../../store/sandboxes/images.ts";
import { hold } from "../../store/sandboxes/trees.ts";
import type { Transaction } from "../../store/store.ts";
import { requireScope } from "../identity/reach.ts";
import { requireRoom } from "../images/import.ts";
import { requireFreeId } from "../imports/agents.ts";
import { requireEnvironment, requireLive } from "../lookup.ts";
import { newAgent } from "../managed/agents.ts";
import { newEnvironment, requireWorkable } from "../managed/environments.ts";
import { sessionAgentOf, threadAgentOf } from "../managed/multiagent.ts";
import { normaliseModel } from "../managed/normalise.ts";
import { requireSound } from "../managed/soundness.ts";
import type { Services } from "../route.ts";
import { type Contents, idOf, parsed } from "./contents.ts";

/** A bundle's agents and environments pass the checks that a request to make them would. Nothing here is ever replaced. */

type Importer = Services & Caller & { readonly now: number };

const reference = z.looseObject({ type: z.literal("agent"), id: idOf("agent"), version: field.version });
const disabled = z.object({ type: z.literal("disabled") });
const roster = z.union([
  disabled,
  z.object({
    type: z.literal("enabled"),
    inline_agents: z.union([disabled, z.object({ type: z.literal("enabled") })]),
    predefined_agents: z.array(reference).max(limits.rosterAgentsMax),
  }),
]);
const multiagent = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("coordinator"),
    agents: z
      .array(z.union([reference, z.object({ type: z.literal("advisor"), model: field.modelName })]))
      .max(limits.rosterAgentsMax),
  }),
  z.object({
    type: z.literal("multiagent_20261001"),
    subagents: roster,
    workflows: roster,
    advisor: z.union([disabled, z.object({ type: z.literal("enabled"), model: field.modelName })]),
  }),
]) satisfies z.ZodType<Multiagent<AgentReference>>;

const shownAgent = z.looseObject({
  ...agentCreate.shape,
  ...reference.shape,
  multiagent: multiagent.nullish(),
  // Whether it is published, and with which vaults, is for its owner here to say.
  drover: z.preprocess(
    (extras) => Object.fromEntries(Object.entries(extras ?? {}).filter(([key]) => key !== "publish")),
    agentCreate.shape.drover,
  ),
});

function withAdvisorModel(given: Multiagent<AgentReference>, named: (model: string) => string): typeof given {
  if (given.type === "coordinator") {
    const agents = given.agents.map((each) => (each.type === "advisor" ? { ...each, model: named(each.model) } : each));
    return { ...given, agents };
  }
  const { advisor } = given;
  return advisor.type === "enabled" ? { ...given, advisor: { ...advisor, model: named(advisor.model) } } : given;
}

/** `model` takes the place of every model that the agent names. */
function checkedAgent({ models, now }: Importer, shown: unknown, model: string | undefined): Agent {
  const { id, version, multiagent: given, ...params } = parsed(shownAgent, shown, "agent");
  const {
    summary_model: _summary,
    grader_model: _grader,
    extract_model: _extract,
    planner,
    ...extras
  } = params.drover ?? {};
  const replaced = model && { model, drover: { ...extras, planner: planner && { ...planner, model } } };
  const named = (name: string) => normaliseModel(model ?? name, models, "multiagent.advisor").id;
  try {
    const multiagent = given ? withAdvisorModel(given, named) : null;
    return { ...newAgent({ ...params, ...replaced }, models, now), id, version, multiagent };
  } catch (error) {
    throw error instanceof ApiError ? invalid(`The bundle's agent ${id} cannot run here: ${error.message}`) : error;
  }
}

export function sessionAgentFrom(call: Importer, shown: unknown, model: string | undefined): SessionAgent {
  const root = checkedAgent(call, shown, model);
  const multiagent = mapMembers(root.multiagent, (member) => threadAgentOf(checkedAgent(call, member, model)));
  return { ...threadAgentOf(root), multiagent };
}

/** What an import has done to the catalog. */
export interface Outcome {
  readonly added: string[];
  readonly left_out: string[];
}

export async function addAgents(
  tx: Transaction,
  call: Importer,
  { agents }: Contents,
  model: string | undefined,
  { added, left_out }: Outcome,
): Promise<void> {
  // Members come before the agent that names them.
  for (const shown of agents.toReversed()) {
    if (await findResource(tx, "agents", call.tenant, shown.id)) continue;
    const checked = checkedAgent(call, shown, model);
    const skills: Agent["skills"] = [];
    for (const skill of checked.skills) {
      if (await findResource(tx, "skills", call.tenant, skill.skill_id)) skills.push(skill);
      else left_out.push(`the skill ${skill.skill_id} of the agent ${shown.id}, of which the session keeps its copy`);
    }
    const multiagent = mapMembers(checked.multiagent, ({ type, id, version }) => ({ type, id, version }));
    const agent = { ...checked, skills, multiagent };
    try {
      await requireFreeId(tx, call, agent.id);
      await requireSound(await sessionAgentOf(tx, call.tenant, agent, { isChecked: true }), call);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      left_out.push(`the agent ${agent.id}, of which the session keeps its copy (${error.message})`);
      continue;
    }
    await saveAgentVersion(tx, call.tenant, agent);
    added.push(agent.id);
  }
}

/** The environment of that id here, which is made from the bundle's if there is none. */
export async function environmentFor(
  tx: Transaction,
  call: Importer,
  { environments, images }: Pick<Contents, "environments" | "images">,
  id: string,
  { added }: Outcome,
): Promise<Environment> {
  const { tenant, now } = call;
  const shown = environments.find((each) => each.id === id);
  if (!shown || (await findResource(tx, "environments", tenant, id)))
    return requireLive(await requireEnvironment(tx, tenant, id));
  requireScope(call, "environments:write", `Adding the bundle's environment ${id}`);
  const environment = { ...newEnvironment(parsed(environmentCreate.loose(), shown, "environment"), now), id };
  const wanted = environment.drover.image;
  const brought = images.find((image) => image.id === wanted || image.name === wanted);
  if (wanted && brought && !(await findImage(tx, tenant, wanted))) added.push(await addImage(tx, call, brought));
  await requireWorkable(tx, call, environment);
  await saveResource(tx, "environments", tenant, environment);
  added.push(id);
  return environment;
}

async function addImage(
  tx: Transaction,
  { tenant, now }: Importer,
  { tree, ...about }: Contents["images"][number] & { tree: TreeRef },
): Promise<string> {
  await requireRoom(tx, tenant);
  // A name means its newest image, so this one would take the other's place.
  for (const taken of [about.id, about.name])
    if (await findImage(tx, tenant, taken))
      throw new ApiError(409, `There is another image ${taken} here. Name an environment for the session.`);
  await saveResource(tx, "images", tenant, { type: "image", ...about, created_at: timestamp(now), archived_at: null });
  await hold(tx, { tenant, holder: about.id }, { image: tree });
  return about.id;
}
