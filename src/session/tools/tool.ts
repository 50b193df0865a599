import { z } from "zod";
import { delegationToolDescriptions, delegationToolInputs } from "../../protocol/delegation.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { remoteToolDescriptions, remoteToolInputs } from "../../protocol/remote-tools.ts";
import type { Runner, ToolCall } from "../../protocol/reply.ts";
import type { Policy, PolicyType, ToolEffect, ToolRules } from "../../protocol/rules.ts";
import { taskToolDescriptions, taskToolInputs } from "../../protocol/team.ts";
import { threadToolDescriptions, threadToolInputs } from "../../protocol/threads.ts";
import {
  questionDescriptions,
  questionInputs,
  sandboxToolDescriptions,
  sandboxToolInputs,
  serverToolDescriptions,
  serverToolInputs,
  type ToolDefinition,
} from "../../protocol/tools.ts";
import { workPlanToolDescriptions, workPlanToolInputs } from "../../protocol/work-plan.ts";
import { workflowToolDescriptions, workflowToolInputs } from "../../protocol/workflows.ts";

/** A tool as the gateway knows it, whatever its source. */
export interface Tool extends ToolDefinition, Pick<ToolCall, "runner" | "mcp"> {
  readonly enabled: boolean;
  readonly policy: PolicyType;
  /** As declared, over what is usual for its kind. */
  readonly rules: ToolRules & { readonly effects: ToolEffect[] };
  /** For one of Drover's own: the schema that checks its input, which is stricter than the one that the model sees. */
  readonly input?: z.ZodType;
  /** Whether its results are marked with its name. Otherwise its source says where they came from. */
  readonly isForeign?: true;
  /** It is part of the runtime, and so serves any purpose. */
  readonly isIntrinsic?: true;
}

/** What is assumed of a tool that has declared nothing. */
export const anyEffect: ToolEffect[] = ["changes", "sends"];

interface Declared {
  readonly enabled?: boolean;
  readonly permission_policy?: Policy | null;
  readonly rules?: ToolRules;
  readonly drover?: { readonly rules: ToolRules };
}

/** A declaration over the usual policy and rules of its kind. */
export function settingsOf(
  declared: Declared,
  policy: PolicyType,
  rules: Tool["rules"],
): Pick<Tool, "enabled" | "policy" | "rules"> {
  return {
    enabled: declared.enabled ?? true,
    policy: declared.permission_policy?.type ?? policy,
    rules: { ...rules, ...(declared.drover?.rules ?? declared.rules) },
  };
}

/** The API lets `properties` and `required` be null. JSON Schema does not. */
export function schemaFrom(declared: JsonObject): JsonObject {
  return { ...declared, properties: declared.properties ?? {}, required: declared.required ?? [] };
}

export function isRunOutside(runner: Runner): runner is "client" | "worker" {
  return runner === "client" || runner === "worker";
}

/** Its calls leave no journal, so only one that is idempotent is made again. A function counts, as it may do anything. */
export function isRemote(runner: Runner): boolean {
  return runner === "web" || runner === "http" || runner === "mcp" || runner === "function";
}

const inputs = {
  ...sandboxToolInputs,
  ...serverToolInputs,
  ...remoteToolInputs,
  ...delegationToolInputs,
  ...questionInputs,
  ...threadToolInputs,
  ...taskToolInputs,
  ...workflowToolInputs,
  ...workPlanToolInputs,
};
const descriptions = {
  ...sandboxToolDescriptions,
  ...serverToolDescriptions,
  ...remoteToolDescriptions,
  ...delegationToolDescriptions,
  ...questionDescriptions,
  ...threadToolDescriptions,
  ...taskToolDescriptions,
  ...workflowToolDescriptions,
  ...workPlanToolDescriptions,
};

export type BuiltInName = keyof typeof inputs;

const schemas = new Map<BuiltInName, JsonObject>();

export function builtIn(name: BuiltInName): Pick<Tool, keyof ToolDefinition | "input"> {
  const input_schema = schemas.get(name) ?? schemaOf(name);
  schemas.set(name, input_schema);
  return { name, description: descriptions[name], input_schema, input: inputs[name] };
}

export function intrinsic(
  name: BuiltInName,
  runner: Runner,
  policy: PolicyType = "always_allow",
  effects: ToolEffect[] = [],
): Tool {
  return { ...builtIn(name), runner, enabled: true, policy, rules: { effects }, isIntrinsic: true };
}

function schemaOf(name: BuiltInName): JsonObject {
  const { $schema: _, ...schema } = z.toJSONSchema(inputs[name], {
    io: "input",
    // The gateway checks bounds. In a schema they cost tokens, and llama.cpp gives up on a grammar with large ones.
    override({ jsonSchema }) {
      for (const bound of ["minLength", "maxLength", "minimum", "maximum", "pattern"]) delete jsonSchema[bound];
    },
  });
  return schema;
}
