import assert from "node:assert";
import type { AgentTool, SessionAgent } from "../../protocol/agent.ts";
import { membersOf } from "../../protocol/multiagent.ts";
import { webToolNames } from "../../protocol/remote-tools.ts";
import type { Settings } from "../../protocol/settings.ts";
import { type InlineAgent, type ThreadSpec, takesMail } from "../../protocol/threads.ts";
import { isReadingTool, sandboxToolNames } from "../../protocol/tools.ts";
import { memoised } from "../context/size.ts";
import { commonInterceptors, trustedByAll } from "./common.ts";

/** A thread's settings are the session's, with its own agent. */
export const settingsOf = memoised((session: Settings) =>
  memoised((spec: ThreadSpec): Settings => {
    const { agent: chosen } = spec;
    const root = session.agent;
    const own =
      chosen.type === "saved" ? savedAgent(root, chosen) : inlineAgent(savedAgent(root, chosen.base ?? root), chosen);
    const team = root.drover.team && takesMail(spec);
    // These bind every thread, or a coordinator could have done what it may not do.
    const binding = {
      purposes: root.drover.purposes,
      interceptors: commonInterceptors(root),
      trusted_sources: trustedByAll([root, own]),
    };
    const agent = { ...own, drover: { ...own.drover, ...binding, team } };
    const isBare = chosen.type === "inline" && chosen.tools !== "all";
    return {
      ...session,
      agent,
      ...(isBare && { stores: [], skills: [], ...(chosen.tools === "none" && { repositories: [] }) }),
    };
  }),
);

function savedAgent(root: SessionAgent, { id, version }: { id: string; version: number }): SessionAgent {
  if (id === root.id && version === root.version) return root;
  const member = membersOf(root.multiagent).find((each) => each.id === id && each.version === version);
  assert(member, "a thread runs a member of the session's agent");
  return { ...member, multiagent: null };
}

function inlineAgent(base: SessionAgent, { name, system, description, model, tools }: InlineAgent): SessionAgent {
  const { context_tokens, summary_model, trusted_sources, interceptors } = base.drover;
  const agent = {
    ...base,
    name,
    system,
    description: description ?? null,
    // Where the session's requests may be served does not depend on the model.
    model: model ? { id: model, inference_geo: base.model.inference_geo } : base.model,
    multiagent: null,
  };
  if (tools === "all") {
    // The blackboard that a team has brought stays, even for a thread that is not in the team.
    const blackboard = base.drover.blackboard || base.drover.team;
    return {
      ...agent,
      drover: { ...base.drover, blackboard, harness: undefined, workflow: undefined, planner: undefined },
    };
  }
  return {
    ...agent,
    tools: tools === "reading" ? base.tools.flatMap(readingOnly) : [],
    mcp_servers: [],
    skills: [],
    drover: { context_tokens, summary_model, trusted_sources, interceptors },
  };
}

function readingOnly(tool: AgentTool): AgentTool[] {
  if (tool.type !== "agent_toolset_20260401") return [];
  const configs = [...sandboxToolNames, ...webToolNames].map((name) => {
    const config = tool.configs.find((each) => each.name === name) ?? { ...tool.default_config, name, type: name };
    return { ...config, enabled: config.enabled && isReadingTool(name) } as (typeof tool.configs)[number];
  });
  return [{ ...tool, configs }];
}
