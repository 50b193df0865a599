import { z } from "zod";
import type { MessageBlock, ToolResult } from "./content.ts";
import type { JsonObject } from "./json.ts";
import { limits } from "./limits.ts";
import type { Prompt, RawCall } from "./prompt.ts";
import type { WrittenPart } from "./reply.ts";

/** What passes each of the five points. */
export interface Subjects {
  user_input: { readonly content: MessageBlock[] };
  before_model: Prompt;
  after_model: { readonly parts: (WrittenPart | RawCall)[] };
  before_tool: { readonly name: string; readonly input: JsonObject };
  after_tool: { readonly name: string; readonly input: JsonObject; readonly result: ToolResult };
}

export type Point = keyof Subjects;

export const points = [
  "user_input",
  "before_model",
  "after_model",
  "before_tool",
  "after_tool",
] as const satisfies Point[];

export type Ruling<Subject> = Readonly<
  { action: "pass" } | { action: "rewrite"; subject: Subject } | { action: "ask" | "block"; reason: string }
>;

export const personalKinds = ["email", "phone", "card", "resident_id"] as const;
export type PersonalKind = (typeof personalKinds)[number];

export const findingAction = z.enum(["warn", "block"]);

/** What a tenant requires of all its agents. */
export interface TenantPolicy {
  readonly mandatory_interceptors: readonly string[];
  readonly skill_findings: z.infer<typeof findingAction>;
}

/** A field that is left out stays as it is. */
export const policyUpdate = z.strictObject({
  mandatory_interceptors: z.array(z.string().max(64)).max(limits.interceptorsMax).optional(),
  skill_findings: findingAction.optional(),
});
