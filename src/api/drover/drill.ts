import { after, drillStates, scenariosOf } from "../../policy/drill.ts";
import { type Drill, drillParams } from "../../protocol/drill.ts";
import type { Fact } from "../../protocol/entries.ts";
import type { Environment } from "../../protocol/environment.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Settings } from "../../protocol/settings.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { ThreadState } from "../../session/state.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { requireAgent, requireEnvironment } from "../lookup.ts";
import { sessionAgentOf } from "../managed/multiagent.ts";
import { requirePurpose } from "../managed/soundness.ts";
import { route } from "../route.ts";
import { handToolsOf } from "../sandboxes/attach.ts";
import { attachCredentials } from "../vaults/attach.ts";

/** With no environment named, the worst case. */
function networkOf(environment: Environment | undefined) {
  if (environment?.config.type !== "cloud") return "unrestricted";
  const { networking } = environment.config;
  if (networking.type === "unrestricted") return "unrestricted";
  return networking.allowed_hosts.length > 0 || networking.allow_package_managers || networking.allow_mcp_servers
    ? "limited"
    : "none";
}

function gapsOf({ settings, spec }: ThreadState, listing: readonly Fact[]): string[] {
  const gaps = [
    ...listing.flatMap((fact) =>
      fact.type === "session.warned" && "mcp_server_name" in fact.warning ? fact.warning.message : [],
    ),
    ...(settings.agent.drover.stdio_servers ?? []).map(
      ({ name }) => `The tools of ${name} are not known until it runs in a sandbox.`,
    ),
  ];
  return gaps.map((gap) => (spec ? `${spec.name}: ${gap}` : gap));
}

export const drillRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/drill",
    summary: "Show what planted instructions could make an agent do",
    body: drillParams,
    async handle(call): Promise<Drill> {
      const { store, tenant, body, now } = call;
      const agent = await sessionAgentOf(store, tenant, await requireAgent(store, tenant, call.params.agent));
      requirePurpose(agent, body.purpose, "purpose");
      const environment = body.environment_id
        ? await requireEnvironment(store, tenant, body.environment_id)
        : undefined;
      const session = { tenant, id: newId("sesn") };
      const attaching = { session, endUser: null, vaultIds: body.vault_ids ?? [], resources: [], now };
      const settings: Settings = {
        agent,
        owner: { key_id: call.actor, end_user: null },
        purpose: body.purpose,
        environment_id: environment?.id ?? "",
        self_hosted: (environment && environment.config.type !== "cloud") || undefined,
        can_search: call.canSearch || undefined,
        hand_tools: await handToolsOf(call.sandboxes.hands, agent),
        function_tools: call.functions.definedFor(agentsOf(agent)),
        ...(await store.transaction((tx) => attachCredentials(tx, call, attaching))),
        sandboxes: [],
        stores: [],
        files: [],
        skills: [],
        title: null,
        metadata: {},
        budget: null,
        limits: {},
      };

      const signal = timeoutSignal(limits.remoteCallMs);
      const listed = await Promise.all(
        drillStates(settings).map(async (state) => {
          const listing = await call.gateway.listTools({ session, epoch: 0, state, signal });
          return { state: after(state, listing), gaps: gapsOf(state, listing) };
        }),
      );
      const scenarios = await scenariosOf(
        listed.map(({ state }) => state),
        networkOf(environment),
      );
      const gaps = listed.flatMap((each) => each.gaps);
      const runs = scenarios.some(({ attempts }) => attempts.some(({ outcome }) => outcome === "runs"));
      return {
        type: "drill",
        agent_id: agent.id,
        agent_version: agent.version,
        passed: !runs && gaps.length === 0,
        scenarios,
        gaps,
      };
    },
  }),
];
