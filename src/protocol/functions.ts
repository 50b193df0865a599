import { z } from "zod";
import { ownToolSettings, type PolicyType, type ToolRules, toolName, toolRules } from "./rules.ts";
import type { ToolDefinition } from "./tools.ts";

/** Tools that are functions of the program that runs the server. */

/** Whom a function or a harness is working for. */
export interface SessionInfo {
  readonly id: string;
  readonly tenant: string;
  readonly agentId: string;
  /** The key that started the session. */
  readonly keyId: string;
  readonly endUser: string | null;
  readonly purpose: string | null;
  readonly metadata: Readonly<Record<string, string>>;
  /** The untrusted sources that the session has read from. */
  readonly marks: readonly string[];
}

export interface FunctionCall {
  /** The same for each attempt, so it can serve as an idempotency key. */
  readonly id: string;
  readonly session: SessionInfo;
  /** Aborted by a time-out, an interrupt, a block, or the server's closing. */
  readonly signal: AbortSignal;
}

export interface FunctionTool<Input = unknown> {
  readonly name: string;
  readonly description: string;
  readonly input: InputSchema;
  /** The least that an agent can ask for. Without it the agent chooses, and its default is `auto`. */
  readonly permission?: PolicyType;
  readonly rules?: ToolRules;
  /** The model is given a string as it is, a `Blob` as an image, a PDF or text, and any other value as JSON. */
  run(input: Input, call: FunctionCall): unknown;
}

export type InputSchema = StandardSchema | { readonly type: "object"; readonly [keyword: string]: unknown };

/** As much of standardschema.dev as Drover uses. Any copy of zod from 4.2 has it, so a program may bring its own. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly types?: { readonly output: Output } | undefined;
    readonly jsonSchema: { input(options: { target: "draft-2020-12" }): Record<string, unknown> };
    validate(value: unknown): Validated | Promise<Validated>;
  };
}

interface Validated {
  readonly value?: unknown;
  readonly issues?: readonly Issue[] | undefined;
}

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type InputOf<Schema> = Schema extends StandardSchema<infer Output> ? Output : ValueOf<Schema>;

/** What fits a JSON Schema that is written in place. A keyword that is not here narrows nothing. */
type ValueOf<Schema> = Schema extends { const: infer Value }
  ? Value
  : Schema extends { enum: readonly (infer Value)[] }
    ? Value
    : Schema extends { anyOf: readonly (infer Each)[] } | { oneOf: readonly (infer Each)[] }
      ? ValueOf<Each>
      : Schema extends { type: infer Type }
        ? ValuesByType<Schema>[(Type extends readonly (infer Each)[] ? Each : Type) & keyof ValuesByType<Schema>]
        : unknown;

interface ValuesByType<Schema> {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  null: null;
  array: Schema extends { items: infer Item } ? ValueOf<Item>[] : unknown[];
  object: Schema extends { properties: infer Fields }
    ? ObjectOf<Fields, Schema extends { required: readonly (infer Name)[] } ? Name : never>
    : Record<string, unknown>;
}

type ObjectOf<Fields, Required> = { [Name in keyof Fields & Required]: ValueOf<Fields[Name]> } & {
  [Name in Exclude<keyof Fields, Required>]?: ValueOf<Fields[Name]>;
};

/** A function as a session's log knows it. */
export interface DefinedTool extends ToolDefinition {
  readonly permission?: PolicyType;
  readonly rules?: ToolRules;
}

/** How an agent names a function. What the function does is for its author to say, so an agent can only add bounds. */
export const functionChoice = z.strictObject({
  name: toolName,
  ...ownToolSettings,
  rules: toolRules.pick({ constraints: true, limits: true }).optional(),
});
