import { type PrivateHost, privateHostsFor } from "../net/destination.ts";
import type { EgressRules, Loan } from "../protocol/egress.ts";
import type { SandboxSpec } from "../protocol/environment.ts";
import { type Mirrors, mirrorVariables, packageHosts } from "./recipe.ts";

/** The operator's side of what sandboxes may reach. */
export interface EgressPolicy extends Pick<EgressRules, "requests_max" | "bytes_max" | "upstream"> {
  readonly allowPrivate: readonly PrivateHost[];
  readonly mirrors: Mirrors;
}

/** The rules for one sandbox's proxy, or null if it may reach nothing and so needs none. */
export function egressRulesOf(
  { allowPrivate, mirrors, ...policy }: EgressPolicy,
  tenant: string,
  { environment_id, options, config: { networking } }: SandboxSpec,
  loan?: Loan,
): EgressRules | null {
  const allowed_hosts =
    networking.type === "limited"
      ? [...networking.allowed_hosts, ...(networking.allow_package_managers ? packageHosts(mirrors) : [])]
      : null;
  const lent = loan ? [loan.mcp_hosts, loan.granted_hosts, loan.credentials, loan.repositories] : [];
  if ([allowed_hosts, ...lent].every((list) => list?.length === 0)) return null;
  return {
    ...policy,
    allowed_hosts,
    allow_private: privateHostsFor(allowPrivate, { tenant, environment: environment_id }),
    variables: mirrorVariables(mirrors),
    inspect: options.inspect_https,
    loan,
  };
}
