import { hostPattern } from "../protocol/environment.ts";
import type { JsonObject } from "../protocol/json.ts";
import { matchesAny } from "../protocol/text.ts";
import { serverToolInputs } from "../protocol/tools.ts";
import type { Grant } from "../protocol/trust.ts";
import type { ThreadState } from "../session/state.ts";
import { toolsByName } from "../session/tools/offered.ts";

/** What an agent may ask its user for. What its author has not listed is never put to the user at all. */

export function grantAsked(input: JsonObject): Grant & { type: "host" | "tool" } {
  const { host, tool = "" } = serverToolInputs.request_access.parse(input);
  return host ? { type: "host", host: host.toLowerCase() } : { type: "tool", name: tool };
}

export function accessProblem(state: ThreadState, input: JsonObject): string | undefined {
  const { hosts = [], tools = [] } = state.settings.agent.drover.request_access ?? {};
  const grant = grantAsked(input);
  if (grant.type === "host") {
    if (!hostPattern.safeParse(grant.host).success || grant.host.includes("*"))
      return "host must be one host's name, with no scheme, port or path";
    const allowed = hosts.map((pattern) => pattern.toLowerCase());
    return matchesAny(allowed, grant.host)
      ? undefined
      : `the hosts that can be asked for are: ${hosts.join(", ") || "none"}`;
  }
  const names = [...toolsByName(state).keys()].filter((name) => matchesAny(tools, name));
  return names.includes(grant.name) ? undefined : `the tools that can be asked for are: ${names.join(", ") || "none"}`;
}
