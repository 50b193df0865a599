import type { Agent, SessionAgent, ThreadAgent } from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import {
  type AgentReference,
  type MemberParams,
  type Multiagent,
  type MultiagentParams,
  mapMembers,
  membersOf,
  type Roster,
  type RosterParams,
  rosterOf,
} from "../../protocol/multiagent.ts";
import { aideNames } from "../../protocol/threads.ts";
import { findResource } from "../../store/catalog.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Reader } from "../../store/store.ts";
import { requireAgentInReach } from "../identity/reach.ts";
import { requireAgent } from "../lookup.ts";
import type { Services } from "../route.ts";
import { normaliseModel } from "./normalise.ts";

/** From the `multiagent` that a client sends to the one that is saved, and from that to the one that a session holds. */

type Saving = Caller & Pick<Services, "models">;
type Saved = Multiagent<AgentReference>;

/** The agent with this `multiagent`, whose members are pinned to a version. Without one, it keeps its own. */
export async function withMultiagent(
  reader: Reader,
  call: Saving,
  agent: Agent,
  params: MultiagentParams | null | undefined,
): Promise<Agent> {
  const multiagent = params === undefined ? agent.multiagent : params && (await resolved(reader, call, agent, params));
  if (agent.drover.team && !rosterOf(multiagent, "subagents"))
    throw invalid("drover.team: needs a multiagent that gives the lead agents to start");
  return { ...agent, multiagent };
}

async function resolved(reader: Reader, call: Saving, agent: Agent, params: MultiagentParams): Promise<Saved> {
  const pin = (members: readonly MemberParams[], field: string) => pinned(reader, call, agent, members, field);
  if (params.type === "coordinator") {
    const advisors = params.agents.filter((each) => typeof each === "object" && each.type === "advisor");
    if (advisors.length > 1) throw invalid("multiagent.agents: can have only one advisor");
    for (const { model } of advisors) normaliseModel(model, call.models, "multiagent.agents");
    const members = params.agents.flatMap((each) =>
      typeof each === "string" || each.type !== "advisor" ? [each] : [],
    );
    return { type: "coordinator", agents: [...(await pin(members, "multiagent.agents")), ...advisors] };
  }

  // This form merges level by level. What is left out stays, and null takes the default.
  const before = agent.multiagent?.type === params.type ? agent.multiagent : undefined;
  async function roster(use: "subagents" | "workflows", given: RosterParams | null | undefined) {
    const stored = given === null ? undefined : before?.[use];
    if (!given) return stored ?? open;
    if (given.type === "disabled") return given;
    const kept = stored?.type === "enabled" ? stored : open;
    const { inline_agents = kept.inline_agents, predefined_agents } = given;
    const field = `multiagent.${use}.predefined_agents`;
    const agents = predefined_agents === undefined ? kept.predefined_agents : await pin(predefined_agents ?? [], field);
    if (inline_agents?.type === "disabled" && agents.length === 0)
      throw invalid(`${field}: must name an agent, as inline_agents is disabled`);
    return { ...open, inline_agents: inline_agents ?? open.inline_agents, predefined_agents: agents };
  }
  const { advisor = before?.advisor } = params;
  if (params.advisor?.type === "enabled") normaliseModel(params.advisor.model, call.models, "multiagent.advisor.model");
  return {
    type: params.type,
    subagents: await roster("subagents", params.subagents),
    workflows: await roster("workflows", params.workflows),
    advisor: advisor ?? { type: "disabled" },
  };
}

const open: Roster<AgentReference> & { type: "enabled" } = {
  type: "enabled",
  inline_agents: { type: "enabled" },
  predefined_agents: [],
};

async function pinned(reader: Reader, call: Saving, owner: Agent, members: readonly MemberParams[], field: string) {
  const found: Agent[] = [];
  for (const member of members) {
    const { id = owner.id, version }: { id?: string; version?: number } =
      typeof member === "string" ? { id: member } : member.type === "self" ? {} : member;
    const agent = id === owner.id ? owner : await requireMember(reader, call, id, version, field);
    if (found.some((other) => other.id === id)) throw invalid(`${field}: names ${id} twice`);
    if (agent.name === aideNames.advisor) throw invalid(`${field}: the name ${agent.name} is the advisor's`);
    if (found.some(({ name }) => name === agent.name))
      throw invalid(
        `${field}: two agents are named ${JSON.stringify(agent.name)}, and a model could not tell them apart`,
      );
    found.push(agent);
  }
  return found.map(({ id, version }): AgentReference => ({ type: "agent", id, version }));
}

async function requireMember(reader: Reader, call: Saving, id: string, version: number | undefined, field: string) {
  requireAgentInReach(call, id);
  const latest = await findResource(reader, "agents", call.tenant, id);
  if (!latest) throw invalid(`${field}: there is no agent ${JSON.stringify(id)}`);
  if (latest.archived_at) throw invalid(`${field}: ${id} is archived`);
  if ((version ?? 1) > latest.version) throw invalid(`${field}: ${id} has no version ${version}`);
  const agent = await requireAgent(reader, call.tenant, id, version);
  if (agent.multiagent) throw invalid(`${field}: ${id} has a multiagent of its own`);
  return agent;
}

/** The agent's next version, in which `self` is that version. */
export function asVersion(agent: Agent, version: number): Agent {
  const multiagent = mapMembers(agent.multiagent, (member) =>
    member.id === agent.id ? { ...member, version } : member,
  );
  return { ...agent, version, multiagent };
}

export function threadAgentOf({ multiagent: _multiagent, ...agent }: Agent | SessionAgent): ThreadAgent {
  const {
    metadata: _metadata,
    created_at: _created,
    updated_at: _updated,
    archived_at: _archived,
    ...own
  } = agent as Omit<Agent, "multiagent">;
  return own;
}

/** For a session that is to have one thread. */
export function soloAgentOf(agent: Agent): SessionAgent {
  return { ...threadAgentOf(agent), multiagent: null };
}

/** An agent as a session holds it. One that is only being checked may have members that are archived. */
export async function sessionAgentOf(
  reader: Reader,
  tenant: string,
  agent: Agent,
  { isChecked = false } = {},
): Promise<SessionAgent> {
  const key = ({ id, version }: AgentReference) => `${id} ${version}`;
  const members = new Map<string, Agent>();
  for (const member of membersOf(agent.multiagent)) {
    if (member.id === agent.id) continue;
    const found = await requireAgent(reader, tenant, member.id, member.version);
    if (found.archived_at && !isChecked)
      throw invalid(`agent: its member ${found.id} is archived, and so it cannot start sessions`, "agent_archived");
    members.set(key(member), found);
  }
  const multiagent = mapMembers(agent.multiagent, (member) => threadAgentOf(members.get(key(member)) ?? agent));
  return { ...threadAgentOf(agent), multiagent };
}
