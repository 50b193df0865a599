import type { Caller } from "../../store/identity/keys.ts";

/** The agents that a view covers: the one asked for, within the key's reach. Undefined is all. */
export function agentsInView({ agentIds }: Caller, asked: string | undefined): readonly string[] | undefined {
  if (!asked) return agentIds;
  return (agentIds ?? [asked]).filter((id) => id === asked);
}
