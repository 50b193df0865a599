import type { SessionAgent } from "../../protocol/agent.ts";
import { advisorOf } from "../../protocol/multiagent.ts";
import type { ToolRules } from "../../protocol/rules.ts";
import { marksFrom } from "../../protocol/trust.ts";
import { intrinsicTools } from "../../session/tools/offered.ts";
import type { Tool } from "../../session/tools/tool.ts";
import { located, meansOf, planProblem } from "../../session/workflows/plans.ts";

/** What keeps a fixed workflow or a guarded agent from being saved. */

export function* workflowProblems(agent: SessionAgent, declared: readonly Tool[]): Generator<string> {
  const { workflow, harness, team, planner, recall_memories } = agent.drover;
  if (workflow === undefined) return;
  if (harness) yield "drover.workflow: a workflow is the agent's harness, so it cannot have drover.harness too";
  if (team) yield "drover.workflow: a workflow cannot lead a team";
  if (planner || advisorOf(agent.multiagent))
    yield "drover.workflow: a workflow has no use for a planner or an advisor";
  if (recall_memories) yield "drover.workflow: a workflow has no prompt for recall_memories. Call memory_search";
  // Any session may be given a memory store.
  const names = [...declared, ...intrinsicTools(agent, { hasStores: true })].map(({ name }) => name);
  const hasUnlisted = agent.tools.some(({ type }) => type === "mcp_toolset");
  const problem = planProblem(workflow, { ...meansOf(agent, names), hasUnlisted });
  if (problem) yield `drover.workflow: ${located(problem)}`;
}

/** Each of these would show untrusted content to a model that can act. */
export function* guardProblems({ drover, multiagent, skills, mcp_servers }: SessionAgent): Generator<string> {
  if (!drover.guarded) return;
  const { harness, planner, recall_memories, stdio_servers, workflow, trusted_sources } = drover;
  const hasPlanner = workflow === undefined;
  const parts = {
    multiagent,
    "drover.harness": harness,
    "drover.planner": planner,
    "drover.recall_memories": recall_memories,
    "drover.stdio_servers": hasPlanner && stdio_servers?.length,
    skills: hasPlanner && skills.length,
  };
  for (const [name, part] of Object.entries(parts))
    if (part) yield `drover.guarded: a guarded agent cannot have ${name}`;
  for (const { name, description } of (hasPlanner && drover.remote_agents) || [])
    if (!description)
      yield `drover.guarded: the planner reads no card, so the remote agent ${name} needs a description`;
  for (const { name } of hasPlanner ? mcp_servers : [])
    if (marksFrom("tool_list", name, trusted_sources).length > 0)
      yield `drover.guarded: the planner reads what the MCP server ${name} says of its tools, so drover.trusted_sources must have tool_list:${name}`;
}

export function* flowRuleProblems(rules: ToolRules, isGuarded: boolean, tool?: Tool): Generator<string> {
  // A function declares its rules once, for every agent.
  if (!isGuarded && tool?.runner !== "function")
    for (const key of ["content_arguments", "recipient_arguments", "readers"] as const)
      if (rules[key]) yield `${key} needs drover.guarded`;
  const known = Object.keys(tool?.input_schema.properties ?? {});
  for (const key of ["content_arguments", "recipient_arguments"] as const)
    for (const name of rules[key] ?? [])
      if (known.length > 0 && !known.includes(name)) yield `${key}: it has no argument ${name}`;
}
