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
