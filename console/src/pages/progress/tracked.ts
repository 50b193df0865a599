import type { Session } from "drover/client";

export type Tracked = "outcomes" | "plan" | "tasks" | "runs" | "delegations";

function delegates(agent: Pick<Session["agent"], "drover"> | { type: "advisor" }): boolean {
  const { remote, remote_agents, agent_directories } = "drover" in agent ? agent.drover : {};
  return Boolean(remote ?? remote_agents ?? agent_directories);
}

/** The kinds of progress that a session's agent makes. */
export function trackedIn({ agent, outcome_evaluations }: Session): Tracked[] {
  const { multiagent, drover } = agent;
  const writesWorkflows = multiagent && "workflows" in multiagent && multiagent.workflows.type === "enabled";
  const members =
    multiagent?.type === "coordinator"
      ? multiagent.agents
      : multiagent?.subagents.type === "enabled"
        ? multiagent.subagents.predefined_agents
        : [];
  const applies: Record<Tracked, unknown> = {
    outcomes: outcome_evaluations.length,
    plan: drover.planner,
    tasks: drover.team,
    runs: drover.workflow || drover.guarded || writesWorkflows,
    delegations: [agent, ...members].some(delegates),
  };
  return (Object.keys(applies) as Tracked[]).filter((kind) => applies[kind]);
}
