import type { CallToolResult, Tool } from "@modelcontextprotocol/server";
import { z } from "zod";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import type { KeyScope } from "../../protocol/identity.ts";
import type { JsonObject } from "../../protocol/json.ts";
import type { Call } from "../route.ts";

/** One call of a tool, with the rights of the request's key. */
export interface ToolUse extends Call<string, unknown, unknown> {
  /** Aborted when the client withdraws the call. */
  readonly cancelled: AbortSignal;
  /** The call's `_meta`. */
  readonly meta?: JsonObject;
  /** Set if the client has asked for progress. */
  readonly progress?: (message: string) => void;
}

export interface ServedTool {
  readonly definition: Tool;
  /** A key needs any one of these to see it or to call it. */
  readonly scopes: readonly KeyScope[];
  /** An `ApiError` is told to the client's model, which may do better. */
  run(use: ToolUse, input: unknown): Promise<CallToolResult>;
}

export function servedTool<Input>({
  input,
  scopes,
  run,
  ...about
}: Pick<Tool, "name" | "title" | "description" | "annotations"> & {
  readonly input: z.ZodType<Input>;
  readonly scopes: readonly KeyScope[];
  readonly run: (use: ToolUse, input: Input) => Promise<CallToolResult>;
}): ServedTool {
  return {
    definition: { ...about, inputSchema: schemaOf(input) },
    scopes,
    async run(use, given) {
      const { data, error } = input.safeParse(given ?? {});
      if (error) throw invalid(describeProblem(error, "arguments"));
      return run(use, data);
    },
  };
}

const schemas = new WeakMap<z.ZodType, Tool["inputSchema"]>();

function schemaOf(input: z.ZodType): Tool["inputSchema"] {
  const schema = schemas.get(input) ?? (z.toJSONSchema(input, { io: "input" }) as Tool["inputSchema"]);
  schemas.set(input, schema);
  return schema;
}

/** Not every client shows its model the structured part, so the text has it too. */
export function structured(value: Record<string, unknown>): CallToolResult {
  return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: value };
}
