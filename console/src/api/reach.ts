import type { Scope } from "drover/client";
import { useCaller } from "./caller.ts";

/** As `useMay`, for what concerns the whole tenant, and so is refused to a key that is limited to some agents. */
export function useMayTenantWide(scope: Scope): boolean {
  const { scopes, agent_ids } = useCaller();
  return scopes.includes(scope) && !agent_ids;
}
