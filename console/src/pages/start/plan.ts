import type { BodyOf } from "drover/client";

/** What the quick start's form says. The page and its snippets both act on this, so they cannot differ. */
export interface Plan {
  readonly name: string;
  readonly model: string;
  readonly system: string;
  readonly task: string;
}

export const firstPlan: Plan = {
  name: "My first agent",
  model: "default",
  system: "You work in a Linux sandbox. Use your tools to do the task, then say briefly what you did.",
  task: "Write a shell script that prints the first ten primes, and run it.",
};

export const environmentId = "env_starter";

export function agentOf({ name, model, system }: Plan) {
  const tools = [{ type: "agent_toolset_20260401", default_config: { permission_policy: { type: "auto" } } } as const];
  return { name, model, system, tools } satisfies BodyOf<"POST", "/v1/agents">;
}

export function messageOf({ task }: Plan) {
  return { type: "user.message" as const, content: [{ type: "text" as const, text: task }] };
}
