import type { CallerView, Scope } from "drover/client";
import { createContext, use } from "react";

export const CallerContext = createContext<CallerView | undefined>(undefined);

export function useCaller(): CallerView {
  const caller = use(CallerContext);
  if (!caller) throw new Error("This page needs a sign-in.");
  return caller;
}

/** For leaving out what the server would refuse. The server decides all the same. */
export function useMay(scope: Scope): boolean {
  return useCaller().scopes.includes(scope);
}

/** As `useMay`, for what concerns the whole tenant, and so is refused to a key that is limited to some agents. */
export function useMayTenantWide(scope: Scope): boolean {
  const { scopes, agent_ids } = useCaller();
  return scopes.includes(scope) && !agent_ids;
}
