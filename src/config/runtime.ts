import type { Deadlines } from "../models/attempt.ts";
import { companyProxies } from "../net/fetch.ts";
import type { EgressPolicy } from "../sandboxes/egress.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { Config } from "./schema.ts";

/** From the file's spelling to the code's. */

export function turnLimitsOf({ limits }: Config): TurnLimits {
  return {
    stepsPerTurn: limits.steps_per_turn,
    modelAttempts: limits.model_attempts,
    modelRetryBaseMs: limits.model_retry_base_ms,
    contextTokens: limits.context_tokens,
  };
}

export function deadlinesOf({ limits }: Config): Deadlines {
  return { firstTokenMs: limits.model_first_token_ms, nextTokenMs: limits.model_next_token_ms };
}

export function egressPolicyOf({ egress }: Config, env: NodeJS.ProcessEnv): EgressPolicy {
  return {
    allowPrivate: egress.allow_private.map((entry) => (typeof entry === "string" ? { host: entry } : entry)),
    requests_max: egress.requests_per_call,
    bytes_max: egress.bytes_per_call,
    upstream: companyProxies(env),
  };
}
