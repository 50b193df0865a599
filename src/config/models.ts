import { z } from "zod";
import { type Catalogue, providerNames, resolveModel } from "../models/endpoints.ts";
import { profileNames } from "../models/profiles.ts";
import type { Problem } from "../protocol/errors.ts";
import * as field from "../protocol/fields.ts";
import { jsonObject } from "../protocol/fields.ts";

/** YAML reads `id: 4` or `beta: true` as no text, which nobody means. */
export const text = z.preprocess(
  (value) => (typeof value === "number" || typeof value === "boolean" ? String(value) : value),
  z.string().min(1),
);
const count = z.int32().min(1).optional();
const dollars = z.number().min(0);
const variable = field.variable.optional();

export const modelEntry = z.strictObject({
  provider: z.enum(providerNames),
  id: text,
  base_url: z.url({ protocol: /^https?$/, error: "must be an http or https address" }).optional(),
  api_key_env: variable,
  region: text.optional(),
  access_key_id_env: variable,
  secret_access_key_env: variable,
  session_token_env: variable,
  profile: z.enum(profileNames).optional(),
  headers: z
    .record(
      z.string().regex(/^[\w-]+$/, "is not a header's name"),
      text.pipe(z.string().regex(/^[ -~]*$/, "must be plain ASCII on one line")),
    )
    .optional(),
  body: jsonObject.optional(),
  context_window: z.int32().min(1000).optional(),
  max_output_tokens: count,
  vision: z.boolean().optional(),
  price: z
    .strictObject({ input: dollars, output: dollars, cache_read: dollars.optional(), cache_write: dollars.optional() })
    .optional(),
  fallbacks: z.array(text).optional(),
  first_token_ms: count,
  next_token_ms: count,
  max_concurrency: count,
  requests_per_minute: count,
  breaker: z.strictObject({ failures: count, cooldown_ms: count }).optional(),
});

export const rule = z.strictObject({
  when: z
    .strictObject({
      tenant: text.optional(),
      agent: text.optional(),
      metadata: z.record(z.string(), text).optional(),
      min_tokens: count,
      max_tokens: count,
    })
    .optional(),
  to: text.optional(),
  among: z.record(z.string(), z.number().min(0, "a weight cannot be negative")).optional(),
  sticky: z.boolean().default(true),
  prefer: z.enum(["latency", "cost"]).optional(),
});

/** What is wrong with models and routes that no schema can see. */
export function* modelProblems(catalogue: Catalogue, summaryModel: string | undefined): Generator<Problem> {
  const { models, routes } = catalogue;
  function* naming(name: string | undefined, path: PropertyKey[], mayBeRoute = false): Generator<Problem> {
    if (name === undefined || (mayBeRoute && Object.hasOwn(routes, name))) return;
    const resolution = resolveModel(name, catalogue);
    if (name === "default" || Object.hasOwn(routes, name))
      yield { path, message: `must name a model itself, which "${name}" does not` };
    else if (resolution.type === "unknown") yield { path, message: resolution.reason };
  }

  for (const [name, entry] of Object.entries(models)) {
    const path = ["models", name];
    if (entry.provider === "openai-compatible" && !entry.base_url)
      yield { path: [...path, "base_url"], message: "is required for this provider" };
    if (entry.profile && entry.provider !== "openai-compatible" && entry.provider !== "ollama") {
      yield { path: [...path, "profile"], message: "applies only to the providers openai-compatible and ollama" };
    }
    const awsKeys = (["access_key_id_env", "secret_access_key_env", "session_token_env"] as const).filter(
      (key) => entry[key],
    );
    const [forBedrock] = entry.region ? ["region"] : awsKeys;
    if (forBedrock && entry.provider !== "bedrock")
      yield { path: [...path, forBedrock], message: "applies only to the provider bedrock" };
    else if (awsKeys.length > 0 && (entry.api_key_env || !entry.access_key_id_env || !entry.secret_access_key_env))
      yield { path, message: "takes either api_key_env, or both access_key_id_env and secret_access_key_env" };
    for (const [index, fallback] of (entry.fallbacks ?? []).entries())
      yield* naming(fallback, [...path, "fallbacks", index]);
    const cycle = cycleFrom([name], catalogue);
    if (cycle) yield { path: [...path, "fallbacks"], message: `go round in a circle: ${cycle.join(" → ")}` };
  }

  for (const [name, rules] of Object.entries(routes)) {
    if (Object.hasOwn(models, name) || name === "default")
      yield { path: ["routes", name], message: "is already the name of a model" };
    for (const [index, { when, to, among, prefer }] of rules.entries()) {
      const path = ["routes", name, index];
      const isLast = index === rules.length - 1;
      if (!to && !Object.values(among ?? {}).some((weight) => weight > 0))
        yield { path, message: "names no model: give it `to`, or `among` with a weight above 0" };
      if (to && (among || prefer))
        yield { path: [...path, "to"], message: "names one model, so the rule can have no `among` or `prefer`" };
      if (isLast && when)
        yield {
          path: [...path, "when"],
          message: "leaves some requests with no model: end the route with a rule that has no `when`",
        };
      if (!isLast && !when) yield { path, message: "has no `when`, so the rules after it could never apply" };
      yield* naming(to, [...path, "to"]);
      for (const model of Object.keys(among ?? {})) yield* naming(model, [...path, "among", model]);
    }
  }

  yield* naming(catalogue.defaultModel, ["default_model"], true);
  yield* naming(summaryModel, ["summary_model"], true);
  yield* naming(catalogue.visionModel, ["vision_model"]);
}

function cycleFrom(trail: readonly string[], catalogue: Catalogue): string[] | undefined {
  for (const next of catalogue.models[trail.at(-1) ?? ""]?.fallbacks ?? []) {
    const cycle = trail.includes(next) ? [...trail, next] : cycleFrom([...trail, next], catalogue);
    if (cycle) return cycle;
  }
  return undefined;
}
