import { z } from "zod";
import { interceptorsConfig } from "../interceptors/config.ts";
import { auditConfig } from "../policy/audit-rules.ts";
import { hostPattern } from "../protocol/environment.ts";
import { limits } from "../protocol/limits.ts";
import { isolations, quotas } from "../protocol/sandbox.ts";
import { webConfig } from "../tools/web/config.ts";
import { admissionKeys } from "./admission.ts";
import { handsKeys } from "./hands.ts";
import { modelEntry, rule, text } from "./models.ts";
import { searchConfig } from "./search.ts";
import { telemetryKeys } from "./telemetry.ts";
import { turnsKeys } from "./turns.ts";
import { volumesKeys } from "./volumes.ts";

const count = (usual: number) => z.int32().min(1).default(usual);

const addressOrRange = z.union([z.ipv6(), z.cidrv4(), z.cidrv6()]);
const privateHost = z
  .string()
  .refine(
    (entry) => hostPattern.or(addressOrRange).safeParse(entry).success,
    "must be a host's name, an address, or a range such as 10.0.0.0/8",
  );

const mirror = z
  .url({ protocol: /^https?$/ })
  .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), "must hold no user or password, as sandboxes can read it")
  .optional();

const publicUrl = z
  .url({ protocol: /^https?$/, error: "must be an address such as https://drover.example.com" })
  .refine((url) => !/[?#@]/.test(url), "must have no user, query or fragment");

export const configSchema = z.strictObject({
  public_url: publicUrl.optional(),
  ...turnsKeys,
  ...handsKeys,
  ...volumesKeys,
  ...admissionKeys,
  ...telemetryKeys,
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
  database: z.strictObject({ connections: z.int32().min(2).default(limits.databaseConnections) }).prefault({}),
  search: searchConfig,
  web: webConfig,
  interceptors: interceptorsConfig,
  audit: auditConfig,
  sandboxes: z
    .strictObject({
      weakest_driver: z.enum(isolations).default("bubblewrap"),
      quotas: quotas.default({}),
      require_quotas: z.boolean().default(false),
      pool_max: z.int().min(0).max(limits.poolSizeMax).default(limits.poolSize),
      pause_after_seconds: count(limits.pauseAfterMs / 1000),
      release_after_seconds: count(limits.releaseAfterMs / 1000),
      modules: z.array(text).default([]),
    })
    .prefault({}),
  packages: z
    .strictObject({ npm: mirror, pip: mirror, go: mirror, hosts: z.array(hostPattern).default([]) })
    .prefault({}),
  egress: z
    .strictObject({
      allow_private: z
        .array(
          z.union([
            privateHost,
            z.strictObject({ host: privateHost, tenant: text.optional(), environment: text.optional() }),
          ]),
        )
        .default([]),
      requests_per_call: count(limits.egressRequestsPerCall),
      bytes_per_call: z.int().min(1).default(limits.egressBytesPerCall),
    })
    .prefault({}),
});

export type ConfigInput = z.input<typeof configSchema>;

/** `folder` is what paths in the file are relative to. */
export type Config = z.infer<typeof configSchema> & { readonly folder?: string };
