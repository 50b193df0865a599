import { z } from "zod";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";
import { type SkillReference, skillsParams } from "./skills.ts";
import { type SandboxToolName, sandboxToolNames } from "./tools.ts";

const policy = z.discriminatedUnion("type", [
  z.strictObject({ type: z.enum(["always_allow", "always_ask"]) }),
  field.notBuiltType("auto"),
]);

const toolSettings = { enabled: z.boolean().nullish(), permission_policy: policy.nullish() };

const toolConfigParams = z.discriminatedUnion("name", [
  z.strictObject({ name: z.enum(sandboxToolNames), type: z.enum(sandboxToolNames).optional(), ...toolSettings }),
  z.strictObject({
    name: z.enum(["web_fetch", "web_search"]),
    type: z.enum(["web_fetch", "web_search"]).optional(),
    enabled: z.literal(false, `must be false, since searching and fetching the web ${field.notBuiltMessage}`),
    permission_policy: policy.nullish(),
    url_sources: field.notBuilt,
  }),
]);

const toolsetParams = z.strictObject({
  type: z.literal("agent_toolset_20260401"),
  default_config: z.strictObject(toolSettings).nullish(),
  configs: z.array(toolConfigParams).optional(),
});

const inputSchema = z.looseObject({
  type: z.literal("object"),
  properties: z.record(z.string(), z.unknown()).nullish(),
  required: z.array(z.string()).nullish(),
});

export const toolName = z
  .string()
  .regex(/^[A-Za-z0-9_-]{1,128}$/, "must be 1 to 128 letters, digits, underscores or hyphens");

const customToolParams = z.strictObject({
  type: z.literal("custom"),
  name: toolName,
  description: z.string().max(limits.systemCharsMax),
  input_schema: inputSchema,
  permission_policy: policy.nullish(),
});

export const toolsParams = z
  .array(z.discriminatedUnion("type", [toolsetParams, customToolParams, field.notBuiltType("mcp_toolset")]))
  .max(limits.toolsMax);

const modelName = z.string().min(1).max(256);
const effort = z.enum(["low", "medium", "high", "xhigh", "max"]);

export const modelParams = z.union([
  modelName,
  z.strictObject({
    id: modelName,
    effort: z.union([z.strictObject({ type: effort }), effort]).nullish(),
    speed: z.enum(["standard", "fast"]).nullish(),
    inference_geo: z.string().min(1).max(64).nullish(),
  }),
]);

export const system = z.string().max(limits.systemCharsMax).nullish();

/** Our additions to an agent. On update they merge by key, and null clears a key. */
export const agentExtras = z.strictObject({
  context_tokens: z.int32().min(1000).nullish(),
  summary_model: modelName.nullish(),
  blackboard: z.boolean().nullish(),
  recall_memories: z.int().min(0).max(limits.recalledMemoriesMax).nullish(),
  hand_tools: z
    .array(z.strictObject({ name: toolName, permission_policy: policy.nullish() }))
    .max(limits.toolsMax)
    .nullish(),
});

export type AgentExtras = field.Present<z.infer<typeof agentExtras>>;

const sharedParams = {
  drover: agentExtras.optional(),
  description: field.description,
  system,
  mcp_servers: field.notBuilt,
  skills: skillsParams.nullish(),
  multiagent: field.notBuilt,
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

export type Policy = { type: "always_allow" } | { type: "always_ask" };

export interface ToolSettings {
  enabled: boolean;
  permission_policy: Policy;
}

type ConfigOf<Name> = Name extends string ? ToolSettings & { name: Name; type: Name } : never;

export type ToolConfig = ConfigOf<SandboxToolName | "web_search"> | (ConfigOf<"web_fetch"> & { url_sources: null });

export interface Toolset {
  type: "agent_toolset_20260401";
  default_config: ToolSettings;
  configs: ToolConfig[];
}

export interface CustomTool {
  type: "custom";
  name: string;
  description: string;
  input_schema: z.infer<typeof inputSchema>;
  permission_policy?: Policy;
}

export type AgentTool = Toolset | CustomTool;

export type Effort = z.infer<typeof effort>;

export interface ModelConfig {
  id: string;
  effort?: { [Level in Effort]: { type: Level } }[Effort];
  speed?: "standard" | "fast";
  inference_geo?: string;
}

/** One version of an agent, as a session holds it. */
export interface SessionAgent {
  type: "agent";
  id: string;
  version: number;
  name: string;
  description: string | null;
  model: ModelConfig;
  system: string | null;
  tools: AgentTool[];
  mcp_servers: never[];
  skills: SkillReference[];
  multiagent: null;
  execution_identity: { type: "service_account" };
  drover: AgentExtras;
}

export interface Agent extends SessionAgent {
  metadata: field.Metadata;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}
