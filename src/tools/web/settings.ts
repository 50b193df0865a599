import { targetOf } from "../../net/destination.ts";
import type { SessionAgent, ToolConfig } from "../../protocol/agent.ts";
import type { DomainLists, WebToolName } from "../../protocol/remote-tools.ts";

type ConfigOf<Name> = Extract<ToolConfig, { name: Name }>;

export function webSettings<Name extends WebToolName>({ tools }: SessionAgent, name: Name): Partial<ConfigOf<Name>> {
  const configs = tools.flatMap((tool) => (tool.type === "agent_toolset_20260401" ? tool.configs : []));
  return configs.find((config): config is ConfigOf<Name> => config.name === name) ?? {};
}

/** An entry stands for a host and all below it, and with a path for that folder only. */
export function isWithin({ allowed_domains, blocked_domains }: DomainLists, url: URL): boolean {
  const host = `.${targetOf(url).host.replace(/\.+$/, "")}`;
  const covers = (entry: string) => {
    const [domain = "", ...folders] = entry.split("/");
    const path = ["", ...folders.filter(Boolean), ""].join("/");
    return host.endsWith(`.${domain.toLowerCase()}`) && `${url.pathname}/`.startsWith(path);
  };
  return (allowed_domains?.some(covers) ?? true) && !blocked_domains?.some(covers);
}
