import { z } from "zod";
import type { AgentTool, Policy } from "../protocol/agent.ts";
import type { ToolCall } from "../protocol/entries.ts";
import type { ToolDefinition } from "../protocol/prompt.ts";
import {
  type SandboxToolName,
  sandboxToolDescriptions,
  sandboxToolInputs,
  sandboxToolNames,
} from "../protocol/tools.ts";

export interface OfferedTool extends ToolDefinition {
  readonly runner: ToolCall["runner"];
  readonly policy: Policy["type"];
}

const offered = new WeakMap<readonly AgentTool[], readonly OfferedTool[]>();

/** The tools that an agent's model may call, in a stable order. */
export function toolsOf(agentTools: readonly AgentTool[]): readonly OfferedTool[] {
  const tools = offered.get(agentTools) ?? listTools(agentTools);
  offered.set(agentTools, tools);
  return tools;
}

function listTools(agentTools: readonly AgentTool[]): OfferedTool[] {
  return agentTools.flatMap((tool): OfferedTool[] => {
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
      return enabled ? [{ ...sandboxTool(name), runner: "drover", policy: permission_policy.type }] : [];
    });
  });
}

const definitions = new Map<SandboxToolName, ToolDefinition>();

function sandboxTool(name: SandboxToolName): ToolDefinition {
  const known = definitions.get(name);
  if (known) return known;
  const { $schema: _, ...inputSchema } = z.toJSONSchema(sandboxToolInputs[name], {
    io: "input",
    // The gateway checks bounds. In a schema they cost tokens, and llama.cpp gives up on a grammar with large ones.
    override({ jsonSchema }) {
      for (const bound of ["minLength", "maxLength", "minimum", "maximum"]) delete jsonSchema[bound];
    },
  });
  const definition = { name, description: sandboxToolDescriptions[name], inputSchema };
  definitions.set(name, definition);
  return definition;
}

export function changesNothing({ runner, name }: ToolCall): boolean {
  return runner === "drover" && (name === "read" || name === "glob" || name === "grep");
}
