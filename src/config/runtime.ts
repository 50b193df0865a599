import type { Deadlines } from "../models/attempt.ts";
import { companyProxies } from "../net/fetch.ts";
import { limits } from "../protocol/limits.ts";
import type { EgressPolicy } from "../sandboxes/egress.ts";
import type { SandboxPolicy } from "../sandboxes/policy.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { Config } from "./schema.ts";
import { namedVolumes } from "./volumes.ts";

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

export function sandboxPolicyOf(config: Config, env: NodeJS.ProcessEnv): SandboxPolicy {
  const { sandboxes } = config;
  const usual = {
    memory_mb: limits.sandboxMemoryBytes / 2 ** 20,
    processes: limits.sandboxProcessesMax,
    // Otherwise the disk is only watched, which is cheaper.
    ...(sandboxes.require_quotas && { disk_mb: limits.sandboxDiskBytesMax / 2 ** 20 }),
  };
  return {
    egress: egressPolicyOf(config, env),
    volumes: namedVolumes(config.volumes, env),
    weakestDriver: sandboxes.weakest_driver,
    quotas: { ...usual, ...sandboxes.quotas },
    requireQuotas: sandboxes.require_quotas,
    poolMax: sandboxes.pool_max,
    pauseAfterSeconds: sandboxes.pause_after_seconds,
    releaseAfterSeconds: sandboxes.release_after_seconds,
  };
}

function egressPolicyOf({ egress, packages }: Config, env: NodeJS.ProcessEnv): EgressPolicy {
  return {
    allowPrivate: egress.allow_private.map((entry) => (typeof entry === "string" ? { host: entry } : entry)),
    requests_max: egress.requests_per_call,
    bytes_max: egress.bytes_per_call,
    mirrors: packages,
    upstream: companyProxies(env),
  };
}
