import { z } from "zod";
import { notBuilt } from "../protocol/fields.ts";
import { limits } from "../protocol/limits.ts";
import { modelEntry, rule, text } from "./models.ts";
import { searchConfig } from "./search.ts";

const count = (usual: number) => z.int32().min(1).default(usual);

export const configSchema = z.strictObject({
  models: z.record(z.string(), modelEntry).default({}),
  routes: z.record(z.string(), z.array(rule).min(1, "names no model: give it at least one rule")).default({}),
  summary_model: text.optional(),
  vision_model: text.optional(),
  default_model: text.optional(),
  local_model: text.optional(),
  limits: z
    .strictObject({
      steps_per_turn: count(limits.stepsPerTurn),
      context_tokens: z.int32().min(1000).default(limits.contextTargetTokens),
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
