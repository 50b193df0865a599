import { z } from "zod";
import { providerNames } from "../models/endpoints.ts";
import { notBuilt } from "../protocol/fields.ts";
import { limits } from "../protocol/limits.ts";
import { searchConfig } from "./search.ts";

/** YAML reads `id: 4` as a number, which nobody means. */
const text = z.preprocess((value) => (typeof value === "number" ? String(value) : value), z.string().min(1));
const count = (usual: number) => z.int32().min(1).default(usual);

const model = z.strictObject({
  provider: z.enum(providerNames),
  id: text,
  base_url: z.url({ protocol: /^https?$/, error: "must be an http or https address" }).optional(),
  api_key_env: z
    .string()
    .regex(/^[A-Za-z_]\w*$/, "must be the name of a variable, not the key itself")
    .optional(),
  max_output_tokens: z.int32().min(1).optional(),
  context_window: notBuilt,
  fallbacks: notBuilt,
});

export const configSchema = z.strictObject({
  models: z.record(z.string(), model).default({}),
  default_model: text.optional(),
  local_model: text.optional(),
  limits: z
    .strictObject({
      steps_per_turn: count(limits.stepsPerTurn),
      model_attempts: count(limits.modelAttempts),
      model_retry_base_ms: count(limits.modelRetryBaseMs),
      model_first_token_ms: count(limits.modelFirstTokenMs),
      model_next_token_ms: count(limits.modelNextTokenMs),
    })
    .prefault({}),
  search: searchConfig,
  egress: notBuilt,
});

export type Config = z.infer<typeof configSchema>;
