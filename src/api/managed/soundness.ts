import { constraintProblem } from "../../policy/constraints.ts";
import { schemaProblem } from "../../policy/schema.ts";
import type { SessionAgent, ThreadAgent } from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import type { ToolRules } from "../../protocol/rules.ts";
import { matchesAny } from "../../protocol/text.ts";
import type { ThreadSpec } from "../../protocol/threads.ts";
import { remoteAgentsOf } from "../../session/delegation/tools.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { threadTools } from "../../session/threads/offered.ts";
import { declaredTools } from "../../session/tools/declared.ts";
import { isRemote, type Tool } from "../../session/tools/tool.ts";
import type { Services } from "../route.ts";
import { flowRuleProblems, guardProblems, workflowProblems } from "./plans.ts";

type Checks = Pick<Services, "interceptors" | "canSearch" | "functions" | "harnesses">;

/** Refuses an agent whose parts do not fit together. `prefix` leads to the agent in the request. */
export async function requireSound(agent: SessionAgent, services: Checks, prefix = ""): Promise<void> {
  // A page of agents or sessions holds a hundred of them, and must still fit in memory and in one string.
  if (jsonBytesOf(agent) > limits.agentBytesMax)
    throw invalid(`The agent, with its tools and members, is over the limit of ${limits.agentBytesMax} bytes.`);
  for await (const problem of problemsOf(agent, services)) throw invalid(prefix + problem);
}

/** How an error names one of the agents of a session. */
export function fieldOf(root: ThreadAgent, agent: ThreadAgent): string {
  return agent === root ? "agent" : `agent.multiagent[${agent.id}]`;
}

/** The server may have changed since a member was saved. */
export async function requireAllSound(root: SessionAgent, services: Checks): Promise<void> {
  const geo = root.model.inference_geo;
  for (const agent of agentsOf(root)) {
    await requireSound({ multiagent: null, ...agent }, services, `${fieldOf(root, agent)}.`);
    const { id, version, name } = agent;
    const worker = { name, role: "worker", agent: { type: "saved", id, version, name } } as const;
    const isWorker = rosterOf(root.multiagent, "subagents")?.agents.some((each) => each.id === id);
    const member = { multiagent: null, ...agent, drover: { ...agent.drover, team: root.drover.team } };
    for (const problem of isWorker ? hidingProblems(member, worker) : [])
      throw invalid(`${fieldOf(root, agent)}.${problem}`);
    if (geo && geo !== "global" && agent.model.inference_geo !== geo)
      throw invalid(`${fieldOf(root, agent)}.model.inference_geo: must be ${geo}, as the session's agent's is`);
  }
}

export function requirePurpose({ drover }: ThreadAgent, purpose: string | undefined, field: string): void {
  const purposes = Object.keys(drover.purposes ?? {});
  if (purpose !== undefined && !purposes.includes(purpose))
    throw invalid(`${field}: the agent's purposes are: ${purposes.join(", ") || "none"}`);
}

export function requireGradable({ drover }: ThreadAgent, events: readonly { type: string }[], field: string): void {
  const index = events.findIndex(({ type }) => type === "user.define_outcome");
  if (index < 0) return;
  if (drover.workflow !== undefined)
    throw invalid(`${field}[${index}]: a workflow cannot revise its work, so it takes no user.define_outcome`);
  if (drover.remote)
    throw invalid(`${field}[${index}]: the agent only passes messages on, so it takes no user.define_outcome`);
  if (drover.guarded)
    throw invalid(`${field}[${index}]: a guarded agent may not hear a grader, so it takes no user.define_outcome`);
}

async function* problemsOf(agent: SessionAgent, checks: Checks): AsyncGenerator<string> {
  const { interceptors, canSearch, functions } = checks;
  yield* programProblems(agent, checks);
  const function_tools = functions.definedFor([agent]);
  const hand_tools = agent.drover.hand_tools?.map(({ name }) => ({ name, description: "", input_schema: {} }));
  const requestable = agent.drover.request_access?.tools ?? [];
  const tools = declaredTools({ agent, hand_tools, function_tools, can_search: canSearch || undefined }).filter(
    ({ enabled, name }) => enabled || matchesAny(requestable, name),
  );
  for (const name of repeated(tools.map((tool) => tool.name))) yield `tools: the tool name "${name}" is used twice`;
  for (const tool of tools) {
    // A hand's tools are described by the hand, when a session begins.
    const isKnown = tool.runner !== "sandbox" || !!tool.input;
    const problem = (!tool.input && (await schemaProblem(tool.input_schema))) || undefined;
    if (problem) yield `tools: the input_schema of ${tool.name} cannot be used: ${problem}`;
    yield* ruleProblems(agent.drover, tool.name, tool.rules, tool.runner, isKnown ? tool : undefined);
  }

  yield* hidingProblems(agent, null);
  yield* guardProblems(agent);
  yield* workflowProblems(agent, tools);
  yield* webProblems(agent, canSearch);
  yield* serverProblems(agent);
  yield* delegationProblems(agent);
  const objection = interceptors.objection(agent.drover.interceptors ?? {});
  if (objection) yield `drover.interceptors: ${objection}`;
}

/** A tool of the agent's own would take the place of one that its thread needs. */
function* hidingProblems(agent: SessionAgent, spec: ThreadSpec | null): Generator<string> {
  const own = [
    ...declaredTools({ agent }).filter(({ enabled }) => enabled),
    ...(agent.drover.function_tools ?? []),
    ...(agent.drover.hand_tools ?? []),
  ];
  for (const { name, runner } of threadTools({ agent }, spec))
    if (runner === "threads" && own.some((tool) => tool.name === name))
      yield `tools: the tool name "${name}" is Drover's own in this agent's mode. Give the tool another`;
}

/** What the agent names of the program that runs the server. */
function* programProblems({ drover }: ThreadAgent, { functions, harnesses }: Checks): Generator<string> {
  const lacks = (kind: string, name: string, names: readonly string[]) =>
    `this server has no ${kind} named ${name}. It has: ${names.join(", ") || "none"}`;
  for (const { name } of drover.function_tools ?? [])
    if (!functions.find(name)) yield `drover.function_tools: ${lacks("function", name, functions.names)}`;
  if (drover.harness && !harnesses.names.includes(drover.harness))
    yield `drover.harness: ${lacks("harness", drover.harness, harnesses.names)}`;
  if (drover.harness && drover.planner) yield "drover.planner: an agent with drover.harness chooses its own moves";
}

function* webProblems({ tools }: ThreadAgent, canSearch: boolean): Generator<string> {
  for (const config of tools.flatMap((tool) => (tool.type === "agent_toolset_20260401" ? tool.configs : []))) {
    if (config.name === "web_search" && config.enabled && !canSearch)
      yield "tools: web_search needs a search engine, and this server has none. See `web` in drover.yaml";
    const filter = config.name === "web_fetch" ? config.url_sources?.client_tool_results : undefined;
    for (const { name } of filter && "tools" in filter ? filter.tools : [])
      if (!tools.some((tool) => tool.type === "custom" && tool.name === name))
        yield `tools: url_sources names ${name}, which is no custom tool of this agent`;
  }
}

function* delegationProblems(agent: SessionAgent): Generator<string> {
  const { remote, remote_agents, agent_directories, discovery, harness, workflow } = agent.drover;
  const hasDirectories = !!agent_directories?.length;
  if (discovery && !hasDirectories) yield "drover.discovery: needs drover.agent_directories";
  for (const { name, failover } of remoteAgentsOf(agent)) {
    if (failover && !hasDirectories) yield `drover.agent_directories: ${name} has failover, which needs a directory`;
    if (name === "delegate" || name === "find_remote_agents")
      yield `drover.remote_agents: the name ${name} is Drover's own`;
  }
  if (!remote) return;
  const unused = {
    system: agent.system,
    tools: agent.tools.length,
    skills: agent.skills.length,
    multiagent: agent.multiagent,
    "drover.remote_agents": remote_agents?.length,
    "drover.discovery": discovery,
    "drover.harness": harness,
    "drover.planner": agent.drover.planner,
    "drover.workflow": workflow,
    "drover.guarded": agent.drover.guarded,
  };
  for (const [field, value] of Object.entries(unused))
    if (value) yield `drover.remote: the agent only passes messages on, so it cannot have ${field}`;
}

async function* serverProblems({ mcp_servers, drover, tools }: ThreadAgent): AsyncGenerator<string> {
  const servers = [...mcp_servers, ...(drover.stdio_servers ?? [])].map(({ name }) => name);
  const toolsets = tools.filter((tool) => tool.type === "mcp_toolset");
  const named = toolsets.map(({ mcp_server_name }) => mcp_server_name);
  for (const name of repeated(servers)) yield `mcp_servers: the name ${JSON.stringify(name)} is used twice`;
  for (const name of repeated(named)) yield `tools: the MCP server ${JSON.stringify(name)} has two toolsets`;
  for (const name of servers)
    if (!named.includes(name)) yield `tools: the MCP server ${JSON.stringify(name)} needs an mcp_toolset`;
  for (const { mcp_server_name: server, default_config, configs } of toolsets) {
    if (!servers.includes(server))
      yield `tools: an mcp_toolset names ${JSON.stringify(server)}, which is not among the agent's MCP servers`;
    const runner = mcp_servers.some(({ name }) => name === server) ? "mcp" : "stdio";
    for (const { name, drover: extras } of [{ ...default_config, name: server }, ...configs])
      yield* ruleProblems(drover, name, extras?.rules ?? {}, runner);
  }
}

async function* ruleProblems(
  { guarded = false }: ThreadAgent["drover"],
  name: string,
  rules: ToolRules,
  runner: Tool["runner"],
  tool?: Tool,
): AsyncGenerator<string> {
  const about = `tools: the rules of ${name}`;
  for (const [index, constraint] of (rules.constraints ?? []).entries()) {
    const problem = await constraintProblem(constraint, tool);
    if (problem) yield `${about}: constraints[${index}]: ${problem}`;
  }
  for (const problem of flowRuleProblems(rules, guarded, tool)) yield `${about}: ${problem}`;
  if (runner === "a2a" && rules.attempts) yield `${about}: a call to a remote agent has failover, and no attempts`;
  if (!isRemote(runner) && runner !== "a2a" && (rules.idempotent || (rules.attempts ?? 1) > 1))
    yield `${about}: only calls to functions, HTTP tools, web tools and remote MCP servers can be repeated`;
  if ((rules.attempts ?? 1) > 1 && !rules.idempotent) yield `${about}: attempts needs idempotent`;
  if (!["http", "mcp", "a2a"].includes(runner) && rules.limits?.some(({ per }) => per === "credential"))
    yield `${about}: only HTTP tools, remote agents and remote MCP servers can be limited by credential`;
}

function repeated(names: readonly string[]): string[] {
  return names.filter((name, index) => names.indexOf(name) < index);
}
