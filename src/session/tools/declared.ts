import type { AgentTool, ThreadAgent, Toolset } from "../../protocol/agent.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { webToolNames } from "../../protocol/remote-tools.ts";
import type { ToolEffect } from "../../protocol/rules.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import type { Settings } from "../../protocol/settings.ts";
import { isReadingTool, type SandboxToolName, sandboxToolNames } from "../../protocol/tools.ts";
import { isWritable } from "../../protocol/volumes.ts";
import { memoised } from "../context/size.ts";
import { delegationTools } from "../delegation/tools.ts";
import { anyEffect, type BuiltInName, builtIn, schemaFrom, settingsOf, type Tool } from "./tool.ts";

/** As much of a session's settings as decides its tools. An agent alone is enough to check their declarations. */
export type Equipment = { readonly agent: ThreadAgent } & Partial<
  Pick<Settings, "sandboxes" | "hand_tools" | "function_tools" | "stores" | "self_hosted" | "can_search">
>;

/** The tools that the agent declares, enabled or not, in a stable order. Those of MCP servers are not yet known. */
export const declaredTools = memoised((settings: Equipment): readonly Tool[] => {
  const { tools, drover } = settings.agent;
  const ofHand = (settings.hand_tools ?? []).flatMap((tool): Tool | [] => {
    const declared = drover.hand_tools?.find(({ name }) => name === tool.name);
    if (!declared) return [];
    return {
      ...tool,
      runner: "sandbox",
      isForeign: true,
      ...settingsOf(declared, "always_allow", { effects: anyEffect }),
    };
  });
  const overHttp = (drover.http_tools ?? []).map(
    (tool): Tool => ({
      name: tool.name,
      description: tool.description,
      input_schema: schemaFrom(tool.input_schema),
      runner: "http",
      isForeign: true,
      ...settingsOf(tool, "auto", { effects: tool.method === "GET" ? ["sends"] : anyEffect }),
    }),
  );
  return [
    ...tools.flatMap((tool) => toolsIn(tool, settings)),
    ...ofHand,
    ...overHttp,
    ...functionTools(settings),
    ...delegationTools(settings.agent),
  ];
});

const strictestFirst = ["always_ask", "auto", "always_allow"] as const;

/** What a function declares is a floor: an agent can make it stricter, and never looser. */
function functionTools({ agent, function_tools = [] }: Equipment): Tool[] {
  return (agent.drover.function_tools ?? []).flatMap(({ name, enabled = true, permission_policy, rules: added }) => {
    const defined = function_tools.find((tool) => tool.name === name);
    if (!defined) return [];
    const { permission, rules, ...definition } = defined;
    return {
      ...definition,
      runner: "function",
      isForeign: true,
      enabled,
      policy: strictestFirst.find((policy) => policy === permission || policy === permission_policy?.type) ?? "auto",
      rules: {
        effects: anyEffect,
        ...rules,
        constraints: [...(rules?.constraints ?? []), ...(added?.constraints ?? [])],
        limits: [...(rules?.limits ?? []), ...(added?.limits ?? [])],
      },
    };
  });
}

function toolsIn(tool: AgentTool, settings: Equipment): Tool[] {
  if (tool.type === "mcp_toolset") return [];
  if (tool.type === "custom") {
    const { name, description, input_schema } = tool;
    const declared = settingsOf(tool, "always_allow", { effects: anyEffect });
    return [
      { name, description, input_schema: schemaFrom(input_schema), runner: "client", isForeign: true, ...declared },
    ];
  }
  const web = webToolNames
    .filter((name) => name === "web_fetch" || settings.can_search)
    .map(
      (name): Tool => ({
        ...builtIn(name),
        runner: "web",
        ...(name === "web_search" && { isForeign: true }),
        // An address or a query can carry data out. A site that is down is no reason to call for a person.
        ...settingsOf(configOf(tool, name), "always_allow", { effects: ["sends"], idempotent: true, attempts: 1 }),
      }),
    );
  return [...sandboxToolNames.map((name) => sandboxTool(name, tool, settings)), ...web];
}

function configOf({ configs, default_config }: Toolset, name: BuiltInName) {
  return configs.find((config) => config.name === name) ?? default_config;
}

function sandboxTool(name: SandboxToolName, toolset: Toolset, { self_hosted, sandboxes = [] }: Equipment): Tool {
  const tool = builtIn(name);
  const declared = (effects: ToolEffect[]) => settingsOf(configOf(toolset, name), "always_allow", { effects });
  if (self_hosted) {
    // A worker has no proxy of ours, and its files are not ours to vouch for.
    const effects: ToolEffect[] = isReadingTool(name) ? ["reads_private"] : name === "bash" ? anyEffect : ["changes"];
    return { ...tool, runner: "worker", isForeign: true, ...declared(effects) };
  }
  const usual = declared(isReadingTool(name) ? [] : effectsInSandbox({ sandboxes }));
  if (sandboxes.length <= 1) return { ...tool, runner: "sandbox", ...usual };
  const sandbox = {
    type: "string",
    enum: sandboxes.map((each) => each.name),
    description: `Which sandbox. Without it, ${mainSandbox}.`,
  };
  const properties = { ...(tool.input_schema.properties as JsonObject), sandbox };
  return { ...tool, input_schema: { ...tool.input_schema, properties }, runner: "sandbox", ...usual };
}

/** Of a tool that changes a sandbox. The proxy judges what leaves by the network, but a writable volume is a way past it. */
export function effectsInSandbox({ sandboxes = [] }: Pick<Equipment, "sandboxes">): ToolEffect[] {
  return sandboxes.some(({ options }) => options.volumes?.some(isWritable)) ? anyEffect : [];
}

/** Whether the agent can open what is put in its sandbox. */
export function readsFiles(settings: Equipment): boolean {
  return declaredTools(settings).some(
    ({ enabled, runner, name }) => enabled && runner === "sandbox" && (name === "bash" || name === "read"),
  );
}
