import { z } from "zod";
import type { AgentTool, Policy, SessionAgent } from "../protocol/agent.ts";
import type { Settings, ToolCall } from "../protocol/entries.ts";
import type { AttachedSandbox } from "../protocol/environment.ts";
import type { JsonObject } from "../protocol/json.ts";
import { mainSandbox } from "../protocol/sandbox.ts";
import {
  isSandboxTool,
  type SandboxToolName,
  type ServerToolName,
  sandboxToolDescriptions,
  sandboxToolInputs,
  sandboxToolNames,
  serverToolDescriptions,
  serverToolInputs,
  type ToolDefinition,
} from "../protocol/tools.ts";
import { memoised } from "./context/size.ts";

export interface OfferedTool extends ToolDefinition {
  readonly runner: ToolCall["runner"];
  readonly policy: Policy["type"];
}

/** The tools in an agent's own list, in a stable order. */
export const toolsOf = memoised((agentTools: readonly AgentTool[]): readonly OfferedTool[] =>
  agentTools.flatMap((tool): OfferedTool[] => {
    if (tool.type === "custom") {
      const { name, description, input_schema, permission_policy } = tool;
      // The API lets `properties` and `required` be null. JSON Schema does not.
      const inputSchema = {
        ...input_schema,
        properties: input_schema.properties ?? {},
        required: input_schema.required ?? [],
      };
      return [{ name, description, inputSchema, runner: "client", policy: permission_policy?.type ?? "always_allow" }];
    }
    return sandboxToolNames.flatMap((name) => {
      const { enabled, permission_policy } = tool.configs.find((config) => config.name === name) ?? tool.default_config;
      return enabled ? [{ ...builtIn(name), policy: permission_policy.type }] : [];
    });
  }),
);

export function readsFiles({ tools }: SessionAgent): boolean {
  return toolsOf(tools).some(({ runner, name }) => runner === "drover" && (name === "bash" || name === "read"));
}

/** The agent's tools and the hand's. With more than one sandbox, the six can say which they are for. */
export const sessionToolsOf = memoised(({ agent, sandboxes, hand_tools = [] }: Settings): readonly OfferedTool[] => {
  const sandbox = {
    type: "string",
    enum: sandboxes.map(({ name }) => name),
    description: `Which sandbox. Without it, ${mainSandbox}.`,
  };
  const own = toolsOf(agent.tools).map((tool) => {
    if (sandboxes.length === 1 || tool.runner === "client") return tool;
    return {
      ...tool,
      inputSchema: { ...tool.inputSchema, properties: { ...(tool.inputSchema.properties as JsonObject), sandbox } },
    };
  });
  const policyOf = (name: string) =>
    agent.drover.hand_tools?.find((tool) => tool.name === name)?.permission_policy?.type ?? "always_allow";
  const others = hand_tools.filter(({ name }) => !own.some((tool) => tool.name === name));
  return [...own, ...others.map((tool): OfferedTool => ({ ...tool, runner: "drover", policy: policyOf(tool.name) }))];
});

/** Where a call that a hand runs takes place. */
export function sandboxOf({ sandboxes }: Settings, { name, input }: ToolCall): AttachedSandbox | undefined {
  const wanted = (isSandboxTool(name) ? input.sandbox : undefined) ?? mainSandbox;
  return sandboxes.find((sandbox) => sandbox.name === wanted);
}

/** All that the model may call. `recall` appears only once there is something to recall, and no other way to. */
export function offeredTools(settings: Settings, hasPagedOut: boolean): readonly OfferedTool[] {
  const { agent, stores } = settings;
  const own = sessionToolsOf(settings);
  const ours: ServerToolName[] = [
    ...(agent.drover.blackboard ? (["blackboard_get", "blackboard_set"] as const) : []),
    ...(stores.length > 0 ? (["memory_search"] as const) : []),
    ...(hasPagedOut && !readsFiles(agent) ? (["recall"] as const) : []),
  ];
  // A custom tool keeps its name, even if one of ours has it too.
  return [...own, ...ours.filter((name) => !own.some((tool) => tool.name === name)).map(builtIn)];
}

export const builtInInputs = { ...sandboxToolInputs, ...serverToolInputs };
const descriptions = { ...sandboxToolDescriptions, ...serverToolDescriptions };
const builtIns = new Map<string, OfferedTool>();

function builtIn(name: SandboxToolName | ServerToolName): OfferedTool {
  const tool = builtIns.get(name) ?? {
    name,
    description: descriptions[name],
    inputSchema: schemaOf(name),
    runner: "drover",
    policy: "always_allow",
  };
  builtIns.set(name, tool);
  return tool;
}

function schemaOf(name: SandboxToolName | ServerToolName): JsonObject {
  const { $schema: _, ...schema } = z.toJSONSchema(builtInInputs[name], {
    io: "input",
    // The gateway checks bounds. In a schema they cost tokens, and llama.cpp gives up on a grammar with large ones.
    override({ jsonSchema }) {
      for (const bound of ["minLength", "maxLength", "minimum", "maximum", "pattern"]) delete jsonSchema[bound];
    },
  });
  return schema;
}

const readers = new Set(["read", "glob", "grep", "recall", "memory_search", "blackboard_get"]);

export function changesNothing({ runner, name }: ToolCall): boolean {
  return runner === "drover" && readers.has(name);
}
