import type { EgressRules } from "../protocol/egress.ts";
import type { Settings } from "../protocol/entries.ts";

/** The operator's side of what sandboxes may reach. */
export interface EgressPolicy extends Pick<EgressRules, "requests_max" | "bytes_max" | "upstream"> {
  readonly allowPrivate: readonly { host: string; tenant?: string; environment?: string }[];
}

/** The rules for one session's proxy, or null if it may reach nothing and so needs none. */
export function egressRulesOf(
  { allowPrivate, ...policy }: EgressPolicy,
  tenant: string,
  settings: Settings,
): EgressRules | null {
  const { networking } = settings.environment;
  const allowed_hosts = networking.type === "limited" ? networking.allowed_hosts : null;
  if (allowed_hosts?.length === 0) return null;
  const opened = allowPrivate.filter(
    (entry) =>
      (entry.tenant ?? tenant) === tenant && (entry.environment ?? settings.environment_id) === settings.environment_id,
  );
  return { ...policy, allowed_hosts, allow_private: opened.map(({ host }) => host) };
}
