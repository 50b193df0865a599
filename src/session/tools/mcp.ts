import type { ListedTool } from "../../protocol/remote-tools.ts";
import { marksFrom } from "../../protocol/trust.ts";
import { type Equipment, effectsInSandbox } from "./declared.ts";
import { anyEffect, settingsOf, type Tool } from "./tool.ts";

/** The tools of MCP servers, as last listed. Names that are configured and not listed are no tools. */
export function mcpTools(settings: Equipment, lists: Readonly<Record<string, readonly ListedTool[]>>): Tool[] {
  const { agent } = settings;
  return agent.tools.flatMap((toolset) => {
    if (toolset.type !== "mcp_toolset") return [];
    const server = toolset.mcp_server_name;
    const runner = agent.mcp_servers.some(({ name }) => name === server) ? "mcp" : "stdio";
    const isBelieved = marksFrom("tool_list", server, agent.drover.trusted_sources).length === 0;
    return ((Object.hasOwn(lists, server) && lists[server]) || []).map(({ remote_name, hints, ...tool }): Tool => {
      const declared = toolset.configs.find(({ name }) => name === remote_name) ?? toolset.default_config;
      const usual =
        runner === "stdio" ? { effects: effectsInSandbox(settings) } : rulesFrom(isBelieved ? hints : undefined);
      return {
        ...tool,
        runner,
        mcp: { server, tool: remote_name },
        isForeign: true,
        ...settingsOf(declared, "always_ask", usual),
      };
    });
  });
}

function rulesFrom({ read_only, idempotent, open_world }: ListedTool["hints"] = {}): Tool["rules"] {
  if (!read_only) return { effects: anyEffect, idempotent };
  return { effects: open_world === false ? ["reads_private"] : ["reads_private", "sends"], idempotent: true };
}
