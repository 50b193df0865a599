import { Navigate } from "react-router";
import { useCaller } from "../api/caller.ts";
import { useGet } from "../api/queries.ts";
import { Loaded } from "../parts/states.tsx";
import { isOpenTo, sections } from "./sections.ts";

/** Leads to the quick start until there is a session to look at. */
export function Home() {
  const caller = useCaller();
  const open = Object.values(sections).flatMap((group) => group.filter((section) => isOpenTo(caller, section)));
  const mayStart = open.some(({ path }) => path === "/start");
  const sessions = useGet("/v1/sessions", { query: { limit: 1, include_archived: true } }, { enabled: mayStart });
  if (mayStart)
    return (
      <Loaded query={sessions}>{({ data }) => <Navigate replace to={data.length ? "/sessions" : "/start"} />}</Loaded>
    );
  return <Navigate replace to={open[0]?.path ?? "/sessions"} />;
}
