import { Navigate } from "react-router";
import { useCaller } from "../api/caller.ts";
import { useGet } from "../api/queries.ts";
import { Loaded } from "../parts/states.tsx";
import { sections } from "./sections.ts";

/** Leads to the quick start until there is a session to look at. */
export function Home() {
  const { scopes } = useCaller();
  const mayStart = scopes.includes("sessions:write");
  const sessions = useGet("/v1/sessions", { query: { limit: 1, include_archived: true } }, { enabled: mayStart });
  if (mayStart)
    return (
      <Loaded query={sessions}>{({ data }) => <Navigate replace to={data.length ? "/sessions" : "/start"} />}</Loaded>
    );
  const first = Object.values(sections)
    .flat()
    .find(({ scope }) => scopes.includes(scope));
  return <Navigate replace to={first?.path ?? "/sessions"} />;
}
