import { z } from "zod";
import type { MessageBlock, ToolResult } from "./content.ts";
import type { WrittenPart } from "./entries.ts";
import type { JsonObject } from "./json.ts";
import type { Prompt, RawCall } from "./prompt.ts";

/** What passes each of the five points. */
export interface Subjects {
  user_input: { readonly content: MessageBlock[] };
  before_model: Prompt;
  after_model: { readonly parts: (WrittenPart | RawCall)[] };
  before_tool: { readonly name: string; readonly input: JsonObject };
  after_tool: { readonly name: string; readonly input: JsonObject; readonly result: ToolResult };
}

export type Point = keyof Subjects;

export type Ruling<Subject> = Readonly<
  { action: "pass" } | { action: "rewrite"; subject: Subject } | { action: "ask" | "block"; reason: string }
>;

/** An agent's say on interceptors, by their names. */
export const interceptorChoices = z.record(z.string().max(64), z.boolean());
