import type { EgressRules } from "../protocol/egress.ts";
import type { SandboxSpec } from "../protocol/environment.ts";
import { type Mirrors, mirrorVariables, packageHosts } from "./recipe.ts";

/** The operator's side of what sandboxes may reach. */
export interface EgressPolicy extends Pick<EgressRules, "requests_max" | "bytes_max" | "upstream"> {
  readonly allowPrivate: readonly { host: string; tenant?: string; environment?: string }[];
  readonly mirrors: Mirrors;
}

/** The rules for one sandbox's proxy, or null if it may reach nothing and so needs none. */
export function egressRulesOf(
  { allowPrivate, mirrors, ...policy }: EgressPolicy,
  tenant: string,
  { environment_id, config: { networking } }: SandboxSpec,
): EgressRules | null {
  const allowed_hosts =
    networking.type === "limited"
      ? [...networking.allowed_hosts, ...(networking.allow_package_managers ? packageHosts(mirrors) : [])]
      : null;
  if (allowed_hosts?.length === 0) return null;
  const opened = allowPrivate.filter(
    (entry) => (entry.tenant ?? tenant) === tenant && (entry.environment ?? environment_id) === environment_id,
  );
  return {
    ...policy,
    allowed_hosts,
    allow_private: opened.map(({ host }) => host),
    variables: mirrorVariables(mirrors),
  };
}
