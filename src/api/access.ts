import { ApiError } from "../protocol/errors.ts";
import { keyScopes, type Scope } from "../protocol/identity.ts";
import type { Caller } from "../store/identity/keys.ts";
import { addingFile, drilling, exporting, forking, type Guard, rewinding, writingMemory } from "./identity/guards.ts";
import type { Route } from "./route.ts";

/** Who may use a route. Where its body decides more, the route asks `requireScope`, or has a guard here. */
export interface Rule {
  /** A key needs any one of these. With none, the route is the operator's. */
  readonly scopes: readonly Scope[];
  /**
   * Whether a key that is limited to some agents may use it. Either the route shows nothing of any agent, or it filters
   * by `agentIds`, or its path names the agent, session or file, which `requireReach` checks.
   */
  readonly forLimited?: true;
  readonly guard?: Guard;
}

const operator: Rule = { scopes: [] };
const tenantWide = (...scopes: Scope[]): Rule => ({ scopes });
const anyKey = (...scopes: Scope[]): Rule => ({ scopes, forLimited: true });
const worker = ["work:queue", "work:session"] as const;

/**
 * The first line that fits a route decides. Paths are the routes' own patterns, less `/v1` or `/drover/v1`, and `/**`
 * stands for the path before it and all below. `CHANGE` is any method but GET.
 */
const rules: readonly (readonly [method: Route["method"] | "CHANGE" | "ANY", path: string, Rule])[] = [
  ["ANY", "/tenants/**", operator],
  ["ANY", "/master_key/**", operator],
  ["ANY", "/nodes/**", operator],
  ["ANY", "/queues/**", operator],

  ["GET", "/caller", anyKey(...keyScopes)],
  ["POST", "/sign_in_links", anyKey(...keyScopes)],
  ["POST", "/sign_in", anyKey(...keyScopes, "sign_in")],
  ["POST", "/sign_out", anyKey(...keyScopes)],

  ["GET", "/keys/**", tenantWide("keys:read")],
  ["POST", "/keys", anyKey("keys:write")],
  ["CHANGE", "/keys/**", tenantWide("keys:write")],
  ["POST", "/environments/:environment/keys", tenantWide("keys:write")],

  ["GET", "/policy", anyKey("agents:read", "admin")],
  ["CHANGE", "/policy", tenantWide("admin")],
  ["GET", "/audit/**", tenantWide("audit:read")],
  ["ANY", "/quotas/**", tenantWide("admin")],
  ["ANY", "/verify", tenantWide("admin")],
  ["ANY", "/blocks/**", tenantWide("admin")],
  ["ANY", "/erasures/**", tenantWide("admin")],
  ["ANY", "/webhook_endpoints/**", tenantWide("admin")],

  ["POST", "/apply", tenantWide("agents:write", "environments:write")],
  ["GET", "/cards", anyKey("agents:read")],
  ["GET", "/invocations", anyKey("sessions:read")],
  ["GET", "/a2a", anyKey("agents:invoke", "agents:read")],
  ["GET", "/a2a/:agent/.well-known/**", anyKey("agents:invoke", "agents:read")],
  ["GET", "/a2a/:agent/0.3/.well-known/**", anyKey("agents:invoke", "agents:read")],
  ["ANY", "/a2a/:agent/**", anyKey("agents:invoke")],
  // Each tool asks for its own.
  ["POST", "/mcp", anyKey("agents:invoke", "sessions:write")],
  ["POST", "/imports/agents", tenantWide("agents:write")],
  ["POST", "/imports/skill_versions", tenantWide("agents:write")],
  ["POST", "/imports/environments", tenantWide("environments:write")],
  ["POST", "/imports/memory_stores", tenantWide("memory:write")],
  ["GET", "/models", anyKey("agents:read")],
  ["GET", "/agents", anyKey("agents:read")],
  ["POST", "/agents", tenantWide("agents:write")],
  ["GET", "/instances", anyKey("agents:read")],
  ["POST", "/agents/:agent/invoke/**", anyKey("agents:invoke", "instance:invoke")],
  ["ANY", "/agents/:agent/invocations/:invocation/**", anyKey("agents:invoke", "instance:invoke")],
  ["GET", "/agents/:agent/**", anyKey("agents:read")],
  ["POST", "/agents/:agent/drill", { ...anyKey("agents:write"), guard: drilling }],
  ["CHANGE", "/agents/:agent/**", anyKey("agents:write")],
  ["GET", "/skills/:skill/versions/:version/**", anyKey("agents:read", ...worker)],
  ["GET", "/skills/**", anyKey("agents:read")],
  ["CHANGE", "/skills/**", tenantWide("agents:write")],

  ["GET", "/environments/:environment/work", tenantWide("sessions:read", "work:queue")],
  ["GET", "/environments/:environment/work/stats", tenantWide("environments:read", "work:queue")],
  ["GET", "/environments/:environment/work/poll", tenantWide("work:queue")],
  ["GET", "/environments/:environment/work/:work", tenantWide("sessions:read")],
  ["POST", "/environments/:environment/work/:work/ack", tenantWide(...worker)],
  ["POST", "/environments/:environment/work/:work/heartbeat", tenantWide(...worker)],
  ["POST", "/environments/:environment/work/:work/stop", tenantWide("sessions:write", ...worker)],
  ["POST", "/environments/:environment/work/:work", tenantWide("sessions:write")],
  ["GET", "/environments/**", anyKey("environments:read")],
  ["CHANGE", "/environments/**", tenantWide("environments:write")],
  ["GET", "/images/**", anyKey("environments:read")],
  ["CHANGE", "/images/**", tenantWide("environments:write")],
  ["GET", "/volumes", anyKey("environments:read")],
  ["GET", "/hands", tenantWide("environments:read")],
  ["CHANGE", "/hands/**", operator],

  ["GET", "/approvals", anyKey("sessions:read")],
  ["GET", "/delegations", anyKey("sessions:read")],
  ["GET", "/overview", anyKey("sessions:read")],
  ["GET", "/sessions", anyKey("sessions:read")],
  ["POST", "/sessions", anyKey("sessions:write")],
  ["GET", "/sessions/:session", anyKey("sessions:read", ...worker)],
  ["GET", "/sessions/:session/events/**", anyKey("sessions:read", ...worker)],
  ["POST", "/sessions/:session/events", anyKey("sessions:write", "sessions:approve", ...worker)],
  ["POST", "/sessions/:session/resume", anyKey("sessions:write", "sessions:approve")],
  ["POST", "/sessions/:session/fork", { ...anyKey("sessions:write"), guard: forking }],
  ["POST", "/sessions/:session/rewind", { ...anyKey("sessions:write"), guard: rewinding }],
  ["POST", "/sessions/:session/resources", { ...anyKey("sessions:write"), guard: addingFile }],
  ["GET", "/sessions/:session/export", { ...anyKey("sessions:read"), guard: exporting }],
  // A connection to a port can do whatever the server behind it does.
  ["GET", "/sessions/:session/ports/**", anyKey("sessions:write")],
  ["GET", "/sessions/:session/**", anyKey("sessions:read")],
  ["CHANGE", "/sessions/:session/**", anyKey("sessions:write")],
  ["POST", "/session_imports", tenantWide("sessions:write")],
  ["GET", "/sandboxes", tenantWide("sessions:read")],
  ["GET", "/sandboxes/:sandbox", anyKey("sessions:read")],

  // Each of these checks the agent's reach itself.
  ["GET", "/deployments/**", anyKey("sessions:read")],
  ["CHANGE", "/deployments/**", anyKey("sessions:write")],
  ["GET", "/deployment_runs/**", anyKey("sessions:read")],

  ["GET", "/files", anyKey("files:read")],
  ["POST", "/files", anyKey("files:write")],
  ["GET", "/files/:file/**", anyKey("files:read")],
  ["CHANGE", "/files/:file", anyKey("files:write")],

  ["GET", "/memory_stores/:store/memories/**", anyKey("memory:read", "work:session")],
  ["CHANGE", "/memory_stores/:store/memories/**", { ...anyKey("memory:write", "work:session"), guard: writingMemory }],
  // A version names the session that wrote it.
  ["GET", "/memory_stores/:store/memory_versions/**", tenantWide("memory:read")],
  ["CHANGE", "/memory_stores/:store/memory_versions/**", tenantWide("memory:write")],
  ["GET", "/memory_stores/**", anyKey("memory:read")],
  ["CHANGE", "/memory_stores/**", anyKey("memory:write")],
  ["GET", "/dreams/**", tenantWide("memory:read")],
  ["CHANGE", "/dreams/**", tenantWide("memory:write")],

  ["GET", "/vaults/**", anyKey("vaults:read")],
  ["CHANGE", "/vaults/**", tenantWide("vaults:write")],
];

/** Undefined if no line fits. */
export function findRule({ method, path }: Pick<Route, "method" | "path">): Rule | undefined {
  const own = path.replace(/^(\/drover)?\/v1/, "");
  const fitsMethod = (wanted: string) =>
    wanted === method || wanted === "ANY" || (wanted === "CHANGE" && method !== "GET");
  const fitsPath = (wanted: string) =>
    wanted.endsWith("/**") ? `${own}/`.startsWith(wanted.slice(0, -2)) : own === wanted;
  return rules.find(([wantedMethod, wantedPath]) => fitsMethod(wantedMethod) && fitsPath(wantedPath))?.[2];
}

/** A route that was given no line is closed to every tenant's keys. */
export function ruleOf(route: Pick<Route, "method" | "path">): Rule {
  return findRule(route) ?? operator;
}

export function requireAllowed(caller: Caller, { scopes, forLimited }: Rule): void {
  if (scopes.length === 0) {
    if (caller.operator) return;
    throw new ApiError(403, "Only the server's operator may use this route.");
  }
  if (!scopes.some((scope) => caller.scopes.includes(scope))) {
    const wanted = scopes[0] === "work:queue" ? "an environment key" : `the scope ${scopes[0]}`;
    throw new ApiError(403, `This route needs ${wanted}.`);
  }
  if (caller.agentIds && !forLimited)
    throw new ApiError(403, "This route concerns the whole tenant, and this key is limited to some agents.");
}
