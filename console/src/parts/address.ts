import { useSearchParams } from "react-router";

/** A page's choices, kept in its address so that it can be bookmarked, shared and come back to. */
export function useAddress<Name extends string>() {
  const [params, setParams] = useSearchParams();
  return {
    get: (name: Name) => params.get(name) || undefined,
    set: (name: Name, value: string | null) => {
      // The address itself, as `params` lacks a change that has not been drawn yet.
      const next = new URLSearchParams(location.hash.split("?")[1]);
      if (value) next.set(name, value);
      else next.delete(name);
      setParams(next, { replace: true });
    },
    clear: () => setParams({}),
  };
}
