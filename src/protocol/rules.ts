import { z } from "zod";
import { hostPattern } from "./environment.ts";
import { jsonObject } from "./fields.ts";
import { limits } from "./limits.ts";

/** What is declared with a tool, for the gateway to hold its calls to. docs/gateway.md explains each field. */

export const toolName = z
  .string()
  .regex(/^[A-Za-z0-9_-]{1,128}$/, "must be 1 to 128 letters, digits, underscores or hyphens");

export const toolPattern = z.string().regex(/^[\w*-]{1,128}$/, "must be a tool's name, in which * stands for any text");

export const permissionPolicy = z.strictObject({ type: z.enum(["always_allow", "always_ask", "auto"]) });
export type Policy = { [Type in PolicyType]: { type: Type } }[PolicyType];
export type PolicyType = z.infer<typeof permissionPolicy>["type"];

/** `changes` is about things outside the sandbox. */
const effect = z.enum(["reads_private", "changes", "sends"]);
export type ToolEffect = z.infer<typeof effect>;

export const otherwise = z.enum(["deny", "ask"]).optional();
const argument = z.string().min(1).max(256);
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).max(limits.ruleItemsMax);

const constraint = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("domains"), argument, allowed: listOf(hostPattern), otherwise }),
  z.strictObject({
    type: z.literal("paths"),
    argument: argument.optional(),
    roots: listOf(z.string().max(limits.pathCharsMax).regex(/^\//, "must be absolute")),
    otherwise,
  }),
  z.strictObject({
    type: z.literal("commands"),
    argument: argument.optional(),
    allowed: listOf(z.string().max(1024).regex(/\S/, "must not be blank")),
    otherwise,
  }),
  z.strictObject({ type: z.literal("condition"), cel: z.string().max(limits.conditionCharsMax), otherwise }),
]);

export type Constraint = z.infer<typeof constraint>;

const seconds = z
  .int()
  .min(1)
  .max(limits.ruleMsMax / 1000);

const callLimit = z
  .strictObject({
    per: z.enum(["session", "agent", "credential", "tenant"]),
    /** Tools whose limits have the same name count together. */
    name: toolName.optional(),
    calls: z.int().min(0).max(limits.limitedCallsMax).optional(),
    window_seconds: seconds.optional(),
    spacing_ms: z.int().min(1).max(limits.ruleMsMax).optional(),
  })
  .refine((limit) => limit.calls !== undefined || limit.spacing_ms, "needs calls or spacing_ms")
  .refine((limit) => limit.calls !== undefined || !limit.window_seconds, {
    path: ["window_seconds"],
    message: "needs calls",
  });

export type CallLimit = z.infer<typeof callLimit>;

export const toolRules = z
  .strictObject({
    effects: z.array(effect).max(3),
    constraints: z.array(constraint).max(limits.rulesPerToolMax),
    check: z.strictObject({ url: z.url({ protocol: /^https?$/ }).max(2048) }),
    limits: z.array(callLimit).max(limits.rulesPerToolMax),
    timeout_ms: z.int().min(1).max(limits.commandMsMax),
    idempotent: z.boolean(),
    attempts: z.int().min(1).max(limits.callAttemptsMax),
    approval_seconds: seconds,
    /** For a guarded agent: the arguments that may be untrusted, those that name who gets the rest, and who may read a result. */
    content_arguments: listOf(argument),
    recipient_arguments: listOf(argument),
    readers: listOf(z.string().min(1).max(256)),
  })
  .partial();

export type ToolRules = z.infer<typeof toolRules>;

/** Where a declaration of the compatible API holds its rules. */
export const toolExtras = z.strictObject({ rules: toolRules }).optional();

/** The same three, in a declaration of our own. */
export const ownToolSettings = {
  enabled: z.boolean().optional(),
  permission_policy: permissionPolicy.nullish(),
  rules: toolRules.optional(),
};

export const inputSchema = z.looseObject({
  type: z.literal("object"),
  properties: jsonObject.nullish(),
  required: z.array(z.string()).nullish(),
});
