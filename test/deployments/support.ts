import type { Holder } from "../identity/support.ts";
import { userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";

export const cron = (expression: string, timezone = "UTC") => ({ type: "cron" as const, expression, timezone });

export const deploying = (agent: string, more = {}) => ({
  name: "Daily report",
  agent,
  environment_id: "env_starter",
  initial_events: [userMessage("Write the report.")],
  ...more,
});

export async function deploy(holder: Holder, more: Json = {}): Promise<Json> {
  return holder.sdk.deployments.create(deploying(more.agent ?? (await holder.agent(steps())), more));
}

export function runsOf(holder: Holder, { id }: Json, query = {}): Promise<Json[]> {
  return Array.fromAsync(holder.sdk.deploymentRuns.list({ deployment_id: id, ...query }));
}

export function sessionsOf(holder: Holder, { id }: Json): Promise<Json[]> {
  return Array.fromAsync(holder.sdk.sessions.list({ deployment_id: id }));
}
