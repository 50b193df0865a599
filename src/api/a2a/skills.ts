import type { AgentSkill } from "../../protocol/a2a/wire.ts";
import type { Agent } from "../../protocol/agent.ts";
import { limits } from "../../protocol/limits.ts";
import { clip, isBlank, matchesAny } from "../../protocol/text.ts";
import { declaredTools } from "../../session/tools/declared.ts";
import { findResource } from "../../store/catalog.ts";
import type { Abilities } from "../../store/invocations/abilities.ts";
import { publicationOf } from "../invocations/published.ts";
import type { Services } from "../route.ts";

export type Describer = Pick<Services, "store" | "functions" | "canSearch">;

/** The built-in tools, by what they let an agent do. */
const groups = [
  {
    id: "code",
    name: "Run code",
    description: "Runs shell commands and programs in a sandbox.",
    tags: ["code", "shell", "sandbox"],
    tools: ["bash"],
  },
  {
    id: "files",
    name: "Work on files",
    description: "Works on files in a sandbox.",
    tags: ["files"],
    tools: ["read", "write", "edit", "glob", "grep"],
  },
  { id: "web", name: "Use the web", description: "Reads the web.", tags: ["web"], tools: ["web_fetch", "web_search"] },
];

export function descriptionOf({ name, description }: Agent): string {
  return description && !isBlank(description) ? description : name;
}

/** What an agent can do, from what it has. No address, prompt or schema of its owner's is in it. */
export async function skillsOf(
  { store, functions, canSearch }: Describer,
  tenant: string,
  agent: Agent,
  abilities: Abilities | undefined,
): Promise<AgentSkill[]> {
  const skills: AgentSkill[] = [];
  const add = (id: string, name: string, description: string, tags: string[]) =>
    skills.push({ id, name, description: clip(description.trim() || name, limits.cardDescriptionCharsMax), tags });

  for (const { skill_id, version } of agent.skills) {
    const { versions = [] } = (await findResource(store, "skills", tenant, skill_id)) ?? {};
    const found = version === "latest" ? versions.at(-1) : versions.find(({ id }) => id === version);
    if (found) add(`skill:${found.name}`, found.name, found.description, ["skill", found.name]);
  }

  const { purpose } = publicationOf(agent) ?? {};
  const rule = purpose === undefined ? undefined : agent.drover.purposes?.[purpose];
  const isUsable = (name: string) => !rule || rule.otherwise === "ask" || matchesAny(rule.tools, name);
  const tools = declaredTools({
    agent,
    hand_tools: agent.drover.hand_tools?.map(({ name }) => ({ name, description: "", input_schema: {} })),
    function_tools: functions.definedFor([agent]),
    can_search: canSearch || undefined,
  }).filter(({ enabled, name }) => enabled && isUsable(name));
  const isBuiltIn = ({ name, runner }: (typeof tools)[number]) =>
    (runner === "sandbox" || runner === "web") && groups.some((group) => group.tools.includes(name));
  for (const { id, name, description, tags, tools: members } of groups) {
    const had = tools.filter((tool) => isBuiltIn(tool) && members.includes(tool.name)).map((tool) => tool.name);
    if (had.length > 0) add(id, name, description, [...tags, ...had]);
  }
  for (const { name, description } of tools.filter((tool) => !isBuiltIn(tool)))
    add(`tool:${name}`, name, description, ["tool", name]);

  for (const toolset of agent.tools.filter((tool) => tool.type === "mcp_toolset")) {
    const server = toolset.mcp_server_name;
    const isEnabled = (tool: string) =>
      (toolset.configs.find(({ name }) => name === tool) ?? toolset.default_config).enabled;
    // Only names: what a server says of its tools is not the owner's word, and is not to be signed.
    const listed = (abilities?.lists.find((list) => list.server === server)?.tools ?? []).filter(isEnabled);
    add(`mcp:${server}`, server, `Uses the tools of ${server}.`, ["mcp", server, ...listed.slice(0, limits.toolsMax)]);
  }
  // A card must have a skill, and every agent can at least talk.
  if (skills.length === 0) add("conversation", agent.name, descriptionOf(agent), ["conversation"]);
  return skills;
}
