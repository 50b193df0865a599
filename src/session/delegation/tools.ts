import type { ThreadAgent } from "../../protocol/agent.ts";
import type { CardSummary, RemoteAgent } from "../../protocol/delegation.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { fenced } from "../context/fence.ts";
import type { KeptCard, ThreadState } from "../state.ts";
import { anyEffect, builtIn, settingsOf, type Tool } from "../tools/tool.ts";

/** The tools by which an agent reaches remote ones. */

/** The one tool of an agent that stands for a remote one. */
export const relayTool = "remote_agent";

export function remoteAgentsOf({ drover: { remote, remote_agents = [] } }: ThreadAgent): readonly RemoteAgent[] {
  return remote ? [{ ...remote, name: relayTool }] : remote_agents;
}

/** The model hears of `workspace` only where the owner lets the files go. */
function delegating(name: "remote_agent" | "delegate", { handoff }: Pick<RemoteAgent, "handoff">) {
  const tool = builtIn(name);
  const { properties } = tool.input_schema;
  if (handoff || !isJsonObject(properties)) return tool;
  const { workspace: _, ...others } = properties;
  const description = `${tool.description} It sees none of your files.`;
  return { ...tool, description, input_schema: { ...tool.input_schema, properties: others } };
}

export function delegationTools(agent: ThreadAgent): Tool[] {
  const { discovery } = agent.drover;
  const named = remoteAgentsOf(agent).map((each): Tool => {
    const tool = delegating(relayTool, each);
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
    { ...delegating("delegate", discovery), runner: "a2a", ...settingsOf(discovery, "auto", { effects: anyEffect }) },
  ];
}

export function keptCard({ cards }: Pick<ThreadState, "cards">, { name, url }: RemoteAgent): KeptCard | undefined {
  return Object.hasOwn(cards, name) && cards[name]?.url === url ? cards[name] : undefined;
}

/** The tool of a remote agent, with what its card says. */
export function withCard(state: ThreadState, tool: Tool): Tool {
  const agent = tool.runner === "a2a" && remoteAgentsOf(state.settings.agent).find(({ name }) => name === tool.name);
  const { card, fence } = (agent && !agent.description && keptCard(state, agent)) || {};
  return card ? { ...tool, description: `${tool.description} Its card says:\n${fenced(cardText(card), fence)}` } : tool;
}

export function cardText({ name, version, description, skills }: CardSummary): string {
  const lines = skills.map((skill) => `- ${skill.name || skill.id}: ${skill.description}`);
  return clip([`${name}, version ${version}: ${description}`, ...lines].join("\n"), limits.cardShownCharsMax);
}
