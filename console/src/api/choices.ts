import { useQuery } from "@tanstack/react-query";
import { useMay, useMayTenantWide } from "./caller.ts";
import { limits } from "./limits.ts";
import { settingsOf } from "./queries.ts";
import { drover } from "./sign-in.ts";

const paths = { agent: "/v1/agents", environment: "/v1/environments", key: "/drover/v1/keys" } as const;
type Kind = keyof typeof paths;

export interface Choice {
  readonly value: string;
  readonly label: string;
}

/** Those that share a name are told apart by the ends of their ids. */
async function readChoices(kind: Kind, signal: AbortSignal): Promise<Choice[]> {
  const request = { query: { limit: 100 }, signal, timeoutMs: limits.consoleReadMs };
  const all = await Array.fromAsync<{ id: string; name: string }>(drover.list(paths[kind], request));
  const named = Map.groupBy(all, ({ name }) => name);
  return all.map(({ id, name }) => ({
    value: id,
    label: named.get(name)?.length === 1 ? name : `${name} (…${id.slice(-6)})`,
  }));
}

/** All of a kind that are in use, as a select's options. None if the key may not list them. */
export function useChoices(kind: Kind): { options: Choice[]; isLoading: boolean } {
  const may = {
    agent: useMay("agents:read"),
    environment: useMay("environments:read"),
    key: useMayTenantWide("keys:read"),
  };
  const { data = [], isLoading } = useQuery({
    queryKey: ["choices", kind],
    queryFn: ({ signal }) => readChoices(kind, signal),
    ...settingsOf({ enabled: may[kind] }),
  });
  return { options: data, isLoading };
}
