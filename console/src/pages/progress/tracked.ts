import type { Session } from "drover/client";

export type Tracked = "outcomes" | "plan" | "tasks" | "runs";

/** The kinds of progress that a session's agent makes. */
export function trackedIn({ agent, outcome_evaluations }: Session): Tracked[] {
  const { multiagent, drover = {} } = agent;
  const writesWorkflows = multiagent && "workflows" in multiagent && multiagent.workflows.type === "enabled";
  const applies: Record<Tracked, unknown> = {
    outcomes: outcome_evaluations.length,
    plan: drover.planner,
    tasks: drover.team,
    runs: drover.workflow || writesWorkflows,
  };
  return (Object.keys(applies) as Tracked[]).filter((kind) => applies[kind]);
}
