import { useEffect } from "react";
import { useMay } from "../../api/caller.ts";
import { useList } from "../../api/queries.ts";

const scopes = { "/v1/agents": "agents:read", "/v1/environments": "environments:read" } as const;

/** All of a tenant's agents or environments, as a select's options. None if the key may not read them. */
export function useChoices(path: keyof typeof scopes) {
  const list = useList(path, { query: { limit: 100 } }, { enabled: useMay(scopes[path]) });
  const { data = [], hasNextPage, isFetching, error, fetchNextPage } = list;
  useEffect(() => {
    if (hasNextPage && !isFetching && !error) void fetchNextPage();
  }, [hasNextPage, isFetching, error, fetchNextPage]);

  const named = Map.groupBy(data, ({ name }) => name);
  const options = data.map(({ id, name }) => ({
    value: id,
    label: named.get(name)?.length === 1 ? name : `${name} (…${id.slice(-6)})`,
  }));
  return { options, isLoading: list.isLoading, error };
}
