import type { Agent } from "drover/client";
import { listOf, mapOf, valueAt } from "../../parts/editor/definition.ts";

/** The built-in tools within an agent's `tools`, in their short form or in full. */

export const toolsetType = "agent_toolset_20260401";

type Config = Extract<Agent["tools"][number], { type: typeof toolsetType }>["configs"][number];
export type Setting = Config["permission_policy"]["type"] | "off";

export const builtInTools: Readonly<Record<Config["name"], string>> = {
  bash: "Runs commands",
  read: "Reads files",
  write: "Writes files",
  edit: "Edits files",
  glob: "Finds files",
  grep: "Searches in files",
  web_fetch: "Fetches web pages",
  web_search: "Searches the web",
};

export const settings: Readonly<Record<Setting, string>> = {
  off: "Off",
  always_ask: "Ask",
  auto: "Auto",
  always_allow: "Allow",
};

const isToolset = (tool: unknown) => valueAt(tool, "type") === toolsetType;
const named = (name: string) => (config: unknown) => valueAt(config, "name") === name;

export function settingOf(tools: unknown, name: string): Setting {
  const toolset = listOf(tools).find(isToolset);
  const own = listOf(valueAt(toolset, "configs")).find(named(name));
  const field = (path: string) => valueAt(own, path) ?? valueAt(toolset, `default_config.${path}`);
  if (!toolset || field("enabled") === false) return "off";
  return (field("permission_policy.type") ?? "always_allow") as Setting;
}

/** All else stays, such as the tool's rules. */
export function withSetting(tools: unknown, name: string, setting: Setting): unknown[] {
  const change = setting === "off" ? { enabled: false } : { enabled: true, permission_policy: { type: setting } };
  return upsert(tools, isToolset, { type: toolsetType, default_config: { enabled: false } }, (toolset) => ({
    configs: upsert(valueAt(toolset, "configs"), named(name), { name }, () => change),
  }));
}

function upsert(list: unknown, isIt: (item: unknown) => boolean, fresh: object, change: (item: unknown) => object) {
  const items = listOf(list).some(isIt) ? listOf(list) : [...listOf(list), fresh];
  return items.map((item) => (isIt(item) ? { ...mapOf(item), ...change(item) } : item));
}
