import { z } from "zod";
import { allowances, budget } from "./allowances.ts";
import { agentDirectory, discovery, remote, remoteAgent } from "./delegation.ts";
import { hostPattern } from "./environment.ts";
import * as field from "./fields.ts";
import { functionChoice } from "./functions.ts";
import { handoffExtent } from "./handoff.ts";
import { limits } from "./limits.ts";
import { type AgentReference, type Multiagent, multiagentParams } from "./multiagent.ts";
import {
  httpTool,
  type McpServer,
  mcpServer,
  serverName,
  stdioServer,
  type WebFetchSettings,
  type WebSearchSettings,
  webFetchParams,
  webSearchParams,
} from "./remote-tools.ts";
import {
  inputSchema,
  otherwise,
  ownToolSettings,
  type Policy,
  permissionPolicy,
  type ToolRules,
  toolExtras,
  toolName,
  toolPattern,
} from "./rules.ts";
import { type SkillReference, skillsParams } from "./skills.ts";
import { type SandboxToolName, sandboxToolNames } from "./tools.ts";
import { markPattern } from "./trust.ts";

const toolSettings = {
  enabled: z.boolean().nullish(),
  permission_policy: permissionPolicy.nullish(),
  drover: toolExtras,
};

const named = <const Name extends string>(...names: Name[]) => ({
  name: z.enum(names),
  type: z.enum(names).optional(),
});

const toolConfigParams = z.discriminatedUnion("name", [
  z.strictObject({ ...named(...sandboxToolNames), ...toolSettings }),
  z.strictObject({ ...named("web_fetch"), ...toolSettings, ...webFetchParams }),
  z.strictObject({ ...named("web_search"), ...toolSettings, ...webSearchParams }),
]);

const toolsetParams = z.strictObject({
  type: z.literal("agent_toolset_20260401"),
  default_config: z.strictObject(toolSettings).nullish(),
  configs: z.array(toolConfigParams).optional(),
});

const mcpToolsetParams = z.strictObject({
  type: z.literal("mcp_toolset"),
  mcp_server_name: serverName,
  default_config: z.strictObject(toolSettings).nullish(),
  configs: z
    .array(z.strictObject({ name: z.string().min(1).max(128), ...toolSettings }))
    .max(limits.toolsMax)
    .optional(),
});

const customToolParams = z.strictObject({
  type: z.literal("custom"),
  name: toolName,
  description: z.string().max(limits.systemCharsMax),
  input_schema: inputSchema,
  permission_policy: permissionPolicy.nullish(),
  drover: toolExtras,
});

export const toolsParams = z
  .array(z.discriminatedUnion("type", [toolsetParams, customToolParams, mcpToolsetParams]))
  .max(limits.toolsMax);

export const mcpServersParams = z.array(mcpServer).max(limits.mcpServersMax);

export const purposeName = z.string().min(1).max(128);
const toolPatterns = z.array(toolPattern).max(limits.toolsMax);

const effort = z.enum(["low", "medium", "high", "xhigh", "max"]);

export const modelParams = z.union([
  field.modelName,
  z.strictObject({
    id: field.modelName,
    effort: z.union([z.strictObject({ type: effort }), effort]).nullish(),
    speed: z.enum(["standard", "fast"]).nullish(),
    inference_geo: z.string().min(1).max(64).nullish(),
  }),
]);

export const system = z.string().max(limits.systemCharsMax).nullish();

/** How the sessions of a published agent's callers are set up. */
const publication = z.strictObject({
  environment_id: z.string().optional(),
  vault_ids: z.array(z.string()).max(limits.vaultsPerSessionMax).optional(),
  budget: budget.optional(),
  limits: allowances.optional(),
  purpose: purposeName.optional(),
  /** The most invocations that one key may have open. */
  concurrency: z.int().min(1).max(limits.callerConcurrency).optional(),
  /** How much of a caller's sandbox it takes with a task. Without this, none. */
  handoff: handoffExtent.optional(),
  /** Its card can be read without a key. */
  public_card: z.boolean().optional(),
  /** An A2A caller that waits for an answer with no files gets a message, and not a task. */
  plain_replies: z.boolean().optional(),
});

export type Publication = z.infer<typeof publication>;

/** Our additions to an agent. On update they merge by key, and null clears a key. */
export const agentExtras = z.strictObject({
  context_tokens: z.int32().min(1000).nullish(),
  summary_model: field.modelName.nullish(),
  grader_model: field.modelName.nullish(),
  planner: z
    .strictObject({ model: field.modelName, max_revisions: z.int().min(0).max(limits.workPlanRevisionsMax).optional() })
    .nullish(),
  publish: z.union([z.boolean(), publication]).nullish(),
  blackboard: z.boolean().nullish(),
  team: z.boolean().nullish(),
  recall_memories: z.int().min(0).max(limits.recalledMemoriesMax).nullish(),
  hand_tools: z
    .array(z.strictObject({ name: toolName, ...ownToolSettings }))
    .max(limits.toolsMax)
    .nullish(),
  function_tools: z.array(functionChoice).max(limits.toolsMax).nullish(),
  harness: toolName.nullish(),
  workflow: z.string().min(1).nullish(),
  guarded: z.boolean().nullish(),
  extract_model: field.modelName.nullish(),
  http_tools: z.array(httpTool).max(limits.toolsMax).nullish(),
  stdio_servers: z.array(stdioServer).max(limits.mcpServersMax).nullish(),
  remote_agents: z.array(remoteAgent).max(limits.remoteAgentsMax).nullish(),
  agent_directories: z.array(agentDirectory).max(limits.directoriesMax).nullish(),
  discovery: discovery.nullish(),
  /** The agent only stands for this one, and so makes it a member of a team. */
  remote: remote.nullish(),
  tool_search_above: z.int32().min(0).nullish(),
  ask_user: z.boolean().nullish(),
  request_access: z
    .strictObject({
      hosts: z
        .array(hostPattern.or(z.literal("*")))
        .max(limits.allowedHostsMax)
        .optional(),
      tools: toolPatterns.optional(),
    })
    .nullish(),
  purposes: z
    .record(purposeName, z.strictObject({ tools: toolPatterns, otherwise }))
    .refine((purposes) => Object.keys(purposes).length <= limits.purposesMax, `holds over ${limits.purposesMax}`)
    .nullish(),
  trusted_sources: z.array(markPattern).max(limits.ruleItemsMax).nullish(),
  interceptors: z.record(z.string().max(64), z.boolean()).nullish(),
});

export type AgentExtras = field.Present<z.infer<typeof agentExtras>>;

const sharedParams = {
  drover: agentExtras.optional(),
  description: field.description,
  system,
  mcp_servers: mcpServersParams.nullish(),
  skills: skillsParams.nullish(),
  multiagent: multiagentParams.nullish(),
  execution_identity: z
    .discriminatedUnion("type", [
      z.strictObject({ type: z.literal("service_account") }),
      field.notBuiltType("aws_role"),
    ])
    .nullish(),
};

export const agentCreate = z.strictObject({
  ...sharedParams,
  name: field.name,
  model: modelParams,
  tools: toolsParams.optional(),
  metadata: field.metadata.optional(),
});

export const agentUpdate = z.strictObject({
  ...sharedParams,
  version: field.version.optional(),
  name: field.name.optional(),
  model: modelParams.optional(),
  tools: toolsParams.nullish(),
  metadata: field.metadataPatch,
});

export type AgentCreate = z.infer<typeof agentCreate>;
export type AgentUpdate = z.infer<typeof agentUpdate>;
export type ToolsParams = z.infer<typeof toolsParams>;
export type ModelParams = z.infer<typeof modelParams>;

export interface ToolSettings {
  enabled: boolean;
  permission_policy: Policy;
  drover?: { rules: ToolRules };
}

type ConfigOf<Name> = Name extends string ? ToolSettings & { name: Name; type: Name } : never;

export type ToolConfig =
  ConfigOf<SandboxToolName> | (ConfigOf<"web_fetch"> & WebFetchSettings) | (ConfigOf<"web_search"> & WebSearchSettings);

export interface Toolset {
  type: "agent_toolset_20260401";
  default_config: ToolSettings;
  configs: ToolConfig[];
}

interface CustomTool {
  type: "custom";
  name: string;
  description: string;
  input_schema: z.infer<typeof inputSchema>;
  permission_policy?: Policy;
  drover?: { rules: ToolRules };
}

interface McpToolset {
  type: "mcp_toolset";
  mcp_server_name: string;
  default_config: ToolSettings;
  configs: (ToolSettings & { name: string })[];
}

export type AgentTool = Toolset | CustomTool | McpToolset;

type Effort = z.infer<typeof effort>;

export interface ModelConfig {
  id: string;
  effort?: { [Level in Effort]: { type: Level } }[Effort];
  speed?: "standard" | "fast";
  inference_geo?: string;
}

/** One version of an agent, as a thread runs it. */
export interface ThreadAgent {
  type: "agent";
  id: string;
  version: number;
  name: string;
  description: string | null;
  model: ModelConfig;
  system: string | null;
  tools: AgentTool[];
  mcp_servers: McpServer[];
  skills: SkillReference[];
  execution_identity: { type: "service_account" };
  drover: AgentExtras;
}

/** The same, as a session holds it, with the agents that its threads may run. */
export interface SessionAgent extends ThreadAgent {
  multiagent: Multiagent<ThreadAgent> | null;
}

export interface Agent extends ThreadAgent {
  multiagent: Multiagent<AgentReference> | null;
  metadata: field.Metadata;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}
