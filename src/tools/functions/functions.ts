import { z } from "zod";
import type { ThreadAgent } from "../../protocol/agent.ts";
import { describeProblem, messageOf, OperatorError } from "../../protocol/errors.ts";
import type { DefinedTool, FunctionTool, InputSchema, StandardSchema } from "../../protocol/functions.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { inputSchema, permissionPolicy, toolName, toolRules } from "../../protocol/rules.ts";
import { schemaFrom } from "../../session/tools/tool.ts";

const declaration = z.strictObject({
  name: toolName,
  description: z.string().max(limits.systemCharsMax),
  input: inputSchema,
  permission: permissionPolicy.shape.type.optional(),
  rules: toolRules.optional(),
  run: z.function(),
});

/** The program's tools, by name. */
export class Functions {
  readonly #byName = new Map<string, { tool: FunctionTool; defined: DefinedTool }>();

  constructor(tools: readonly FunctionTool[]) {
    for (const [index, tool] of tools.entries()) {
      if (this.#byName.has(tool.name)) throw new OperatorError(`tools: two are named ${tool.name}`);
      try {
        this.#byName.set(tool.name, { tool, defined: definitionOf(tool) });
      } catch (error) {
        const problem = error instanceof z.ZodError ? describeProblem(error, "the tool") : `input: ${messageOf(error)}`;
        throw new OperatorError(`tools[${index}] (${tool.name}): ${problem}`);
      }
    }
  }

  get names(): string[] {
    return [...this.#byName.keys()];
  }

  find(name: string): FunctionTool | undefined {
    return this.#byName.get(name)?.tool;
  }

  /** Those that any of the agents names, and this program has. */
  definedFor(agents: readonly ThreadAgent[]): DefinedTool[] {
    const names = new Set(agents.flatMap(({ drover }) => drover.function_tools ?? []).map(({ name }) => name));
    return [...names].flatMap((name) => this.#byName.get(name)?.defined ?? []);
  }
}

export function isStandard(schema: InputSchema): schema is StandardSchema {
  return "~standard" in schema;
}

/** As it will be read back from the log, to which it is compared. */
function definitionOf(tool: FunctionTool): DefinedTool {
  const { run: _, input, ...declared } = declaration.parse({ ...tool, input: jsonSchemaOf(tool.input) });
  return JSON.parse(JSON.stringify({ ...declared, input_schema: schemaFrom(input) })) as DefinedTool;
}

function jsonSchemaOf(input: InputSchema): JsonObject {
  if (!input || !isStandard(input)) return input;
  if (!input["~standard"].jsonSchema) throw new Error("gives no JSON Schema, as zod does from version 4.2");
  const { $schema: _, ...schema } = input["~standard"].jsonSchema.input({ target: "draft-2020-12" });
  return schema;
}
