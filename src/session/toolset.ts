import { z } from "zod";
import type { AgentTool, Policy, SessionAgent } from "../protocol/agent.ts";
import type { Settings, ToolCall } from "../protocol/entries.ts";
import type { JsonObject } from "../protocol/json.ts";
import type { ToolDefinition } from "../protocol/prompt.ts";
import {
  type SandboxToolName,
  type ServerToolName,
  sandboxToolDescriptions,
  sandboxToolInputs,
  sandboxToolNames,
  serverToolDescriptions,
  serverToolInputs,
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

/** All that the model may call. `recall` appears only once there is something to recall, and no other way to. */
export function offeredTools({ agent, stores }: Settings, hasPagedOut: boolean): readonly OfferedTool[] {
  const own = toolsOf(agent.tools);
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
