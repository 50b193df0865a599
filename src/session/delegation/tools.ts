import type { ThreadAgent } from "../../protocol/agent.ts";
import type { RemoteAgent } from "../../protocol/delegation.ts";
import { anyEffect, builtIn, settingsOf, type Tool } from "../tools/tool.ts";

/** The tools by which an agent reaches remote ones. */

/** The one tool of an agent that stands for a remote one. */
export const relayTool = "remote_agent";

export function remoteAgentsOf({ drover: { remote, remote_agents = [] } }: ThreadAgent): readonly RemoteAgent[] {
  return remote ? [{ ...remote, name: relayTool }] : remote_agents;
}

export function delegationTools(agent: ThreadAgent): Tool[] {
  const { discovery } = agent.drover;
  const named = remoteAgentsOf(agent).map((each): Tool => {
    const tool = builtIn(relayTool);
    const description = [each.description, tool.description].filter(Boolean).join("\n");
    return {
      ...tool,
      name: each.name,
      description,
      runner: "a2a",
      ...settingsOf(each, "auto", { effects: anyEffect }),
    };
  });
  if (!discovery) return named;
  // A directory is read whole and searched here, so the words of a search go nowhere.
  const searching = settingsOf({ enabled: discovery.enabled }, "always_allow", { effects: [] });
  return [
    ...named,
    { ...builtIn("find_remote_agents"), runner: "a2a", ...searching },
    { ...builtIn("delegate"), runner: "a2a", ...settingsOf(discovery, "auto", { effects: anyEffect }) },
  ];
}
