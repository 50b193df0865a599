import { z } from "zod";
import { jsonObject, variable } from "../protocol/fields.ts";
import { findingAction, type Point, personalKinds, points } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";

/** An interceptor's name is its rule in the log, so it cannot be one that the log already gives a meaning. */
const takenNames = new Set([
  "secrets",
  "personal_data",
  "detector",
  "always_allow",
  "always_ask",
  "auto",
  "block",
  "check",
  "drill",
  "limit",
  "purpose",
  "request_access",
  "retries",
  "schema",
  "timeout",
  "tool_list",
  "untrusted",
]);

const use = (usual: boolean) => ({ default: z.boolean().default(usual), mandatory: z.boolean().default(false) });
const someOf = <const P extends Point>(allowed: readonly P[]) => z.array(z.enum(allowed)).min(1);
const deadline = (usual: number) => z.int().min(1).max(limits.interceptorMsMax).default(usual);

const added = z
  .strictObject({
    name: z
      .string()
      .regex(/^[a-z][a-z0-9_-]{0,63}$/, "must be up to 64 lower-case letters, digits, _ or -, with a letter first")
      .refine((name) => !takenNames.has(name), "is a name of Drover's own"),
    module: z.string().min(1).optional(),
    options: jsonObject.optional(),
    url: z
      .url({ protocol: /^https?$/, error: "must be an http or https address" })
      .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), "must hold no user or password: use token_env")
      .optional(),
    secret_env: variable.optional(),
    token_env: variable.optional(),
    points: someOf(points).optional(),
    timeout_ms: deadline(limits.interceptorMs),
    on_failure: z.enum(["block", "ask", "pass"]).default("block"),
    ...use(true),
  })
  .superRefine((entry, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
    if (!entry.module === !entry.url) return refuse("name", "needs either a module or a url");
    if (entry.url && !entry.points) refuse("points", "is required for a hook");
    if (entry.url && entry.options) refuse("options", "is only for a module");
    for (const key of ["secret_env", "token_env"] as const)
      if (entry.module && entry[key]) refuse(key, "is only for a hook");
  });

export const interceptorsConfig = z
  .strictObject({
    secrets: z
      .strictObject({
        points: someOf(["user_input", "before_model", "after_model", "after_tool"]).default([
          "user_input",
          "after_tool",
        ]),
        ...use(true),
      })
      .prefault({}),
    personal_data: z
      .strictObject({
        kinds: z
          .array(z.enum(personalKinds))
          .min(1)
          .default([...personalKinds]),
        ...use(false),
      })
      .prefault({}),
    detector: z
      .strictObject({
        model: z.string().min(1),
        action: z.enum(["block", "ask"]).default("block"),
        points: someOf(["user_input", "after_tool"]).default(["user_input", "after_tool"]),
        timeout_ms: deadline(limits.detectorMs),
        ...use(true),
      })
      .optional(),
    added: z
      .array(added)
      .max(limits.interceptorsMax)
      .superRefine((entries, context) => {
        const twice = entries.findIndex(({ name }, index) => entries.findIndex((other) => other.name === name) < index);
        if (twice >= 0) context.addIssue({ code: "custom", path: [twice, "name"], message: "is used twice" });
      })
      .default([]),
    skill_findings: findingAction.default("warn"),
  })
  .prefault({});

export type InterceptorsConfig = z.infer<typeof interceptorsConfig>;
export type AddedConfig = z.infer<typeof added>;
export type DetectorConfig = NonNullable<InterceptorsConfig["detector"]>;
