import type { AgentCreate } from "./agent.ts";
import type { EnvironmentCreate } from "./environment.ts";

/** What an empty data folder begins with, and what `drover run` uses. */

export const starterIds = { agent: "agent_starter", environment: "env_starter" } as const;

export const starterAgent: AgentCreate = {
  name: "Starter",
  description: "A general agent with the six sandbox tools.",
  model: "default",
  system:
    "You work in a Linux sandbox, and the user's files are in /workspace. " +
    "Use the tools to do the task, then say briefly what you found or did.",
  tools: [
    {
      type: "agent_toolset_20260401",
      default_config: { permission_policy: { type: "auto" } },
      configs: [
        { name: "web_fetch", enabled: false },
        { name: "web_search", enabled: false },
      ],
    },
  ],
};

export const starterEnvironment: EnvironmentCreate = {
  name: "Starter",
  description: "A sandbox with no network.",
  config: { type: "cloud", networking: { type: "limited" } },
};
