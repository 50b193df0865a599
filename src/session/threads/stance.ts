import type { Stance } from "../../protocol/hand.ts";
import type { Settings } from "../../protocol/settings.ts";
import { memoised } from "../context/size.ts";
import { declaredTools, type Equipment } from "../tools/declared.ts";
import { agentsOf, trustedByAll } from "./common.ts";

/**
 * How a session's sandboxes treat untrusted content. Threads share files and processes, so this is one for them all, and
 * does not depend on which of them calls first. It takes the session's own settings.
 */
export const stanceOf = memoised((settings: Settings): Stance => {
  const users = agentsOf(settings.agent).flatMap((agent) => {
    const policies = policiesInSandbox({ ...settings, agent });
    const guards = policies.includes("auto") || (!!agent.drover.guarded && policies.length > 0);
    return agent === settings.agent || policies.length > 0 ? { agent, guards } : [];
  });
  return {
    guards: !settings.self_hosted && users.some(({ guards }) => guards),
    trusted: trustedByAll(users.map(({ agent }) => agent)),
  };
});

function policiesInSandbox(equipment: Equipment): string[] {
  const { tools, drover } = equipment.agent;
  const ofStdio = tools.flatMap((tool) =>
    tool.type === "mcp_toolset" && drover.stdio_servers?.some(({ name }) => name === tool.mcp_server_name)
      ? [tool.default_config, ...tool.configs]
      : [],
  );
  return [
    ...declaredTools(equipment).flatMap(({ runner, policy }) =>
      runner === "sandbox" || runner === "worker" ? policy : [],
    ),
    ...ofStdio.map(({ permission_policy }) => permission_policy.type),
  ];
}
