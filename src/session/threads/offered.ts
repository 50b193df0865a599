import type { Settings } from "../../protocol/entries.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { rosterOf } from "../../protocol/multiagent.ts";
import type { ThreadSpec } from "../../protocol/threads.ts";
import { intrinsic, type Tool } from "../tools/tool.ts";
import { answerTool } from "./answer.ts";

/** What a thread's model is told of the other threads, and given to work with them. Neither changes as threads come and go. */

export function threadTools(settings: Settings, spec: ThreadSpec | null): Tool[] {
  const roster = rosterOf(settings.agent.multiagent, "subagents");
  const leading = ["send_to_agent", "list_agents", "wait_for_agents", "stop_agent"] as const;
  return [
    ...(roster ? [createTool(roster), ...leading.map((name) => intrinsic(name, "threads"))] : []),
    ...(spec?.role === "worker" && !spec.awaited ? [intrinsic("send_to_parent", "threads")] : []),
    ...(spec?.answer ? [answerTool(spec.answer)] : []),
  ];
}

/** The model is shown only the ways that it has of naming an agent. */
function createTool({ agents, allowsInline }: { agents: readonly { name: string }[]; allowsInline: boolean }): Tool {
  const tool = intrinsic("create_agent", "threads");
  const { agent, system, ...others } = tool.inputSchema.properties as Record<string, JsonObject>;
  const properties = {
    ...(agents.length > 0 && { agent: { ...agent, enum: agents.map(({ name }) => name) } }),
    ...(allowsInline && { system }),
    ...others,
  };
  return { ...tool, inputSchema: { ...tool.inputSchema, properties } };
}

/** For the system prompt. */
export function briefing(settings: Settings, spec: ThreadSpec | null): string[] {
  const agents = rosterOf(settings.agent.multiagent, "subagents")?.agents ?? [];
  const list = agents.map(
    ({ name, description }) => `- ${name}${description ? `: ${description.replace(/\s+/g, " ")}` : ""}`,
  );
  return [
    ...(spec?.role === "worker" && !spec.awaited
      ? [
          `You are the thread ${spec.name}, and work for another agent. Your last reply of each turn is your report to it.`,
        ]
      : []),
    ...(list.length > 0 ? [["You can start these agents with create_agent:", ...list].join("\n")] : []),
  ];
}
