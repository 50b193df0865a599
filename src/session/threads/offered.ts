import type { JsonObject } from "../../protocol/json.ts";
import { advisorOf, rosterOf } from "../../protocol/multiagent.ts";
import type { Settings } from "../../protocol/settings.ts";
import { primaryName, type ThreadSpec, takesMail } from "../../protocol/threads.ts";
import { type BuiltInName, intrinsic, type Tool } from "../tools/tool.ts";
import { runsPlans } from "../workflows/run.ts";
import { authorBriefing, authorTools, effectTools } from "../workflows/tools.ts";

/** What a thread's model is told of the other threads, and given to work with them. Neither changes as threads come and go. */

export function threadTools(settings: Pick<Settings, "agent">, spec: ThreadSpec | null): Tool[] {
  if (runsPlans({ settings, spec })) return effectTools(settings);
  const roster = rosterOf(settings.agent.multiagent, "subagents");
  const { team } = settings.agent.drover;
  const ours = (...names: BuiltInName[]) => names.map((name) => intrinsic(name, "threads"));
  return [
    ...(roster ? [createTool(roster), ...ours("stop_agent")] : []),
    ...(roster || team ? ours("send_to_agent", "list_agents", "wait_for_agents") : []),
    ...(spec && takesMail(spec) && !team ? ours("send_to_parent") : []),
    ...(team ? ours("create_task", "list_tasks", "claim_task", "update_task") : []),
    ...authorTools(settings, spec),
    ...(!spec && advisorOf(settings.agent.multiagent) ? ours("advisor") : []),
    ...(settings.agent.drover.planner ? ours("report_step") : []),
  ];
}

/** The model is shown only the ways that it has of naming an agent. */
function createTool({ agents, allowsInline }: { agents: readonly { name: string }[]; allowsInline: boolean }): Tool {
  const tool = intrinsic("create_agent", "threads");
  const { agent, system, ...others } = tool.input_schema.properties as Record<string, JsonObject>;
  const properties = {
    ...(agents.length > 0 && { agent: { ...agent, enum: agents.map(({ name }) => name) } }),
    ...(allowsInline && { system }),
    ...others,
  };
  return { ...tool, input_schema: { ...tool.input_schema, properties } };
}

const leadBriefing =
  "You lead a team. Put the work on the task list, start teammates, and wait for them. They claim tasks themselves, and can write to each other. The blackboard is the team's memory.";

const teammateBriefing = `You are in a team, led by the thread ${primaryName}. Claim a task, do it, update it, and claim again until none is left. You can write to any other thread. The blackboard is the team's memory.`;

/** For the system prompt. */
export function briefing(settings: Settings, spec: ThreadSpec | null): string[] {
  const agents = rosterOf(settings.agent.multiagent, "subagents")?.agents ?? [];
  const list = agents.map(
    ({ name, description }) => `- ${name}${description ? `: ${description.replace(/\s+/g, " ")}` : ""}`,
  );
  return [
    ...(spec && takesMail(spec)
      ? [
          `You are the thread ${spec.name}, and work for another agent. Your last reply of each turn is your report to it.`,
        ]
      : []),
    ...(settings.agent.drover.team ? [spec ? teammateBriefing : leadBriefing] : []),
    ...(list.length > 0 ? [["You can start these agents with create_agent:", ...list].join("\n")] : []),
    ...authorBriefing(settings, spec),
  ];
}
