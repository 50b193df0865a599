import type { Models } from "../../models/models.ts";
import type {
  AgentCreate,
  AgentExtras,
  AgentTool,
  ModelConfig,
  ModelParams,
  ToolConfig,
  ToolSettings,
  ToolsParams,
} from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import type { Metadata, MetadataPatch, Present } from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import { webSettingsOf } from "../../protocol/remote-tools.ts";
import type { SkillReference } from "../../protocol/skills.ts";
import { timestamp } from "../../protocol/time.ts";

/** From the short forms that requests may use to the full ones that replies and the log hold. */

export function normaliseModel(params: ModelParams, models: Models, field: string, before?: ModelConfig): ModelConfig {
  const { id, effort, speed, inference_geo } =
    typeof params === "string" ? ({ id: params } as Exclude<ModelParams, string>) : params;
  const level = effort === undefined ? before?.effort?.type : typeof effort === "string" ? effort : effort?.type;
  const model: ModelConfig = {
    id,
    ...(level && { effort: { type: level } }),
    speed: speed ?? "standard",
    ...(inference_geo && { inference_geo }),
  };
  const objection = models.objection(model);
  if (objection) throw invalid(`${field}: ${objection}`);
  return model;
}

export function normaliseTools(params: ToolsParams, field: string): AgentTool[] {
  const tools = params.map((tool, index): AgentTool => {
    if (tool.type === "custom") {
      const { permission_policy, ...rest } = tool;
      return { ...rest, ...(permission_policy && { permission_policy }) };
    }
    const default_config = withDefaults(tool.default_config ?? {}, {
      enabled: true,
      permission_policy: { type: tool.type === "mcp_toolset" ? "always_ask" : "always_allow" },
    });
    requireDistinct(tool.configs ?? [], `${field}[${index}].configs`);
    if (tool.type === "mcp_toolset") {
      const configs = (tool.configs ?? []).map((config) => ({
        name: config.name,
        ...withDefaults(config, default_config),
      }));
      return { ...tool, default_config, configs };
    }
    const configs = (tool.configs ?? []).map((config, at) => {
      const { name, type = name } = config;
      if (type !== name) throw invalid(`${field}[${index}].configs[${at}].type: must be the same as name`);
      const web = config.name === "web_fetch" || config.name === "web_search" ? webSettingsOf(config) : {};
      return { name, type, ...withDefaults(config, default_config), ...web } as ToolConfig;
    });
    return { type: tool.type, default_config, configs };
  });
  if (tools.filter((tool) => tool.type === "agent_toolset_20260401").length > 1)
    throw invalid(`${field}: holds more than one toolset`);
  return tools;
}

/** Rules merge by key. */
function withDefaults(
  given: { [Key in keyof ToolSettings]?: ToolSettings[Key] | null },
  defaults: ToolSettings,
): ToolSettings {
  return {
    enabled: given.enabled ?? defaults.enabled,
    permission_policy: given.permission_policy ?? defaults.permission_policy,
    ...((given.drover ?? defaults.drover) && {
      drover: { rules: { ...defaults.drover?.rules, ...given.drover?.rules } },
    }),
  };
}

function requireDistinct(tools: readonly { name: string }[], field: string): void {
  const twice = tools.find((tool, index) => tools.findIndex(({ name }) => name === tool.name) < index);
  if (twice) throw invalid(`${field}: the tool name "${twice.name}" is used twice`);
}

export function mergeMetadata(before: Metadata, patch: MetadataPatch): Metadata {
  if (patch === null) return {};
  const pairs = Object.entries({ ...before, ...patch }).filter((pair): pair is [string, string] => pair[1] !== null);
  if (pairs.length > limits.metadataPairsMax)
    throw invalid(`metadata: would hold over ${limits.metadataPairsMax} pairs`);
  return Object.fromEntries(pairs);
}

/** For text that may be cleared: a field that is left out stays, and null or "" clears it. */
export function updatedText(before: string | null, given: string | null | undefined): string | null {
  return given === undefined ? before : given || null;
}

/** Merges by key. Null clears a key. */
export function patched<Patch extends object>(before: Present<Patch>, patch: Patch | undefined): Present<Patch> {
  return Object.fromEntries(
    Object.entries({ ...before, ...patch }).filter(([, value]) => value != null),
  ) as Present<Patch>;
}

export function normaliseExtras(
  before: AgentExtras,
  patch: AgentCreate["drover"],
  models: Models,
  field: string,
): AgentExtras {
  const { summary_model, grader_model, extract_model, planner } = patch ?? {};
  const named = { summary_model, grader_model, extract_model, "planner.model": planner?.model };
  for (const [key, id] of Object.entries(named)) {
    const objection = id && models.objection({ id });
    if (objection) throw invalid(`${field}.${key}: ${objection}`);
  }
  return patched(before, patch);
}

export function normaliseSkills(params: AgentCreate["skills"]): SkillReference[] {
  return (params ?? []).map(({ type, skill_id, version }) => ({ type, skill_id, version: version ?? "latest" }));
}

/** A resource once it is archived. Archiving it again changes nothing. */
export function asArchived<Resource extends { archived_at: string | null }>(resource: Resource, now: number): Resource {
  if (resource.archived_at) return resource;
  const at = timestamp(now);
  return { ...resource, archived_at: at, ...("updated_at" in resource && { updated_at: at }) };
}
