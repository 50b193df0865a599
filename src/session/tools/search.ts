import { limits } from "../../protocol/limits.ts";
import type { StdioServer } from "../../protocol/remote-tools.ts";
import type { Settings } from "../../protocol/settings.ts";
import { memoised } from "../context/size.ts";
import type { ThreadState } from "../state.ts";
import { declaredTools } from "./declared.ts";
import { builtIn, type Tool } from "./tool.ts";

export function isSearchable({ runner }: Tool): boolean {
  return runner === "mcp" || runner === "stdio" || runner === "http" || runner === "function";
}

/**
 * The tools whose schemas are shown, with `tool_search` if there are others to find. Those that it has loaded come last,
 * in the order of their loading, so that each addition leaves the list before it as it was.
 */
export function withSearch(tools: readonly Tool[], { settings, lists, loaded }: ThreadState): readonly Tool[] {
  const { tool_search_above = limits.toolSearchAbove, stdio_servers } = settings.agent.drover;
  const searchable = tools.filter(isSearchable);
  const isMany = searchable.length > Math.min(tool_search_above, limits.toolsMax);
  if (!isMany && !stdio_servers?.length) return tools;
  const search = searchTools(settings)(lists);
  if (!isMany) return [...tools, search];
  const byName = new Map(searchable.map((tool) => [tool.name, tool]));
  const found = loaded.slice(-limits.toolsLoadedMax).flatMap((name) => byName.get(name) ?? []);
  return [...tools.filter((tool) => !isSearchable(tool)), search, ...found];
}

/** To ask these for their tools takes a sandbox, which is made only once the model calls for one. */
export function unlistedServers({ settings, lists }: Pick<ThreadState, "settings" | "lists">): StdioServer[] {
  return settings.agent.drover.stdio_servers?.filter(({ name }) => !Object.hasOwn(lists, name)) ?? [];
}

const searchTools = memoised((settings: Settings) =>
  memoised((lists: ThreadState["lists"]): Tool => {
    const tool = builtIn("tool_search");
    const { mcp_servers, drover } = settings.agent;
    const unlisted = unlistedServers({ settings, lists });
    const listed = [...mcp_servers, ...(drover.stdio_servers ?? [])].filter(({ name }) => Object.hasOwn(lists, name));
    const naming = (lead: string, servers: readonly { name: string }[]) =>
      servers.length > 0 ? ` ${lead}: ${servers.map(({ name }) => name).join(", ")}.` : "";
    // A tool of the agent's own keeps its name.
    const isTaken = declaredTools(settings).some(({ name }) => name === tool.name);
    return {
      ...tool,
      name: isTaken ? `drover_${tool.name}` : tool.name,
      description:
        tool.description +
        naming("It searches these servers", listed) +
        naming("The tools of these servers are not listed until you search", unlisted),
      runner: "search",
      enabled: true,
      policy: "always_allow",
      rules: { effects: [] },
      isIntrinsic: true,
    };
  }),
);
