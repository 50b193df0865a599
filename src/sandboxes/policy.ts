import type { SandboxSpec } from "../protocol/environment.ts";
import type { Blueprint, HandInfo } from "../protocol/hand.ts";
import { type Isolation, isolations, type Quotas, type SandboxOptions } from "../protocol/sandbox.ts";
import type { EgressPolicy } from "./egress.ts";
import type { NamedVolume } from "./volumes.ts";

/** The operator's side of sandboxes: what an environment gets unless it says otherwise, and what it may not have. */
export interface SandboxPolicy {
  readonly egress: EgressPolicy;
  readonly volumes: readonly NamedVolume[];
  readonly weakestDriver: Isolation;
  readonly quotas: Quotas;
  readonly requireQuotas: boolean;
  readonly poolMax: number;
  readonly pauseAfterSeconds: number;
  readonly releaseAfterSeconds: number;
}

export function driverOf(policy: SandboxPolicy, options: SandboxOptions): string {
  return options.driver ?? policy.weakestDriver;
}

export function blueprintOf(policy: SandboxPolicy, { environment_id, options, mounts }: SandboxSpec): Blueprint {
  const { enabled = true, exclude = [], keep_last, keep_seconds } = options.checkpoints ?? {};
  return {
    environment_id,
    driver: driverOf(policy, options),
    mounts,
    quotas: { ...policy.quotas, ...options.quotas },
    checkpoints: enabled ? { exclude, compacts: !!(keep_last ?? keep_seconds) } : null,
    // Volumes are lent to a sandbox, so none can be started ahead with them.
    pool_max: options.volumes?.length ? 0 : (options.pool_max ?? policy.poolMax),
  };
}

export function idleLimitsOf(policy: SandboxPolicy, options: SandboxOptions) {
  return {
    pauseMs: (options.pause_after_seconds ?? policy.pauseAfterSeconds) * 1000,
    releaseMs: (options.release_after_seconds ?? policy.releaseAfterSeconds) * 1000,
  };
}

/** CPU time is always metered and never the kernel's to enforce, so it is not among those that can be demanded. */
const demanded = ["memory_mb", "cpus", "processes", "disk_mb"] as const;

/** Why this hand may not run a sandbox with these options, if it may not. */
export function objectionTo(
  policy: SandboxPolicy,
  hand: Pick<HandInfo, "drivers">,
  options: SandboxOptions,
): string | undefined {
  const name = driverOf(policy, options);
  const driver = hand.drivers.find((each) => each.name === name);
  if (!driver)
    return `there is no driver named ${name}. The drivers are: ${hand.drivers.map((each) => each.name).join(", ")}`;
  if (isolations.indexOf(driver.isolation) < isolations.indexOf(policy.weakestDriver))
    return `the driver ${name} isolates less than ${policy.weakestDriver}, the weakest that the operator allows`;
  const soft = demanded.filter((quota) => driver.quotas[quota] !== "kernel");
  if (policy.requireQuotas && soft.length > 0)
    return `the operator demands that the kernel enforce every quota, and on this host it cannot enforce ${soft.join(", ")}`;
  return undefined;
}
