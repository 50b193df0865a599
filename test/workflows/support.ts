import { expect } from "vitest";
import { until } from "../support/processes.ts";
import { ofType, type Rig, type TestSession, textOf } from "../support/rig.ts";
import type { Script } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";

export const roster = (members: Json[] = [], more = {}) => ({
  type: "multiagent_20261001",
  workflows: { type: "enabled", predefined_agents: members.map((each) => each.id ?? each), ...more },
});

/** A session of a fixed workflow. `script` is the model of its inline agents and of `extract`. */
export function workflow(rig: Rig, source: string, { script, session, drover, ...agent }: Json = {}) {
  const model: Script = script ?? (() => ({ text: "no model was to be asked" }));
  return rig.session(model, { agent: { tools: [], drover: { workflow: source, ...drover }, ...agent }, session });
}

export const said = (events: Json[]) => ofType(events, "agent.message").map(textOf);

/** The `workflow_run.*` events, by the rest of their names. */
export const runTypes = (events: Json[]): string[] =>
  events.filter(({ type }) => type.startsWith("workflow_run.")).map(({ type }) => type.slice("workflow_run.".length));

export const answer = ({ id }: Json, text: string) => ({
  type: "user.custom_tool_result",
  custom_tool_use_id: id,
  content: [{ type: "text", text }],
});

export async function runsOf(session: TestSession, query = ""): Promise<Json[]> {
  const { status, body } = await session.drover("GET", `workflow_runs${query}`);
  expect(status, JSON.stringify(body)).toBe(200);
  return body.data;
}

/** What the SDK's types promise of each run's events. Every run must have ended. */
export function expectOrderlyRuns(events: Json[]): void {
  const ofRuns = events.filter(({ type, workflow_run_id }) => type.startsWith("workflow_run.") && workflow_run_id);
  for (const run of Map.groupBy(ofRuns, (event) => event.workflow_run_id).values()) {
    const [created, ended] = [run[0], run.at(-1)];
    expect(ofType(run, "workflow_run.created")).toEqual([created]);
    expect(ofType(run, "workflow_run.status_ended")).toEqual([ended]);
    expect(ofType(run, "workflow_run.error").map(({ error }) => error)).toEqual([ended.result.error].filter(Boolean));
    const statuses = runTypes(run).filter((type) => type.startsWith("status_"));
    expect(statuses.filter((type, index) => type === statuses[index - 1])).toEqual([]);
    const entered = ofType(run, "workflow_run.phase_started").map((each) => `${each.id} ${each.workflow_run_phase_id}`);
    const left = ofType(run, "workflow_run.phase_ended").map(
      (each) => `${each.phase_started_id} ${each.workflow_run_phase_id}`,
    );
    expect(left.sort()).toEqual(entered.sort());
    for (const { workflow_run_phase_id } of ofType(run, "workflow_run.phase_started"))
      expect(created.phases.map(({ id }: Json) => id)).toContain(workflow_run_phase_id);
  }
}

export const confirm = ({ id }: Json, result = "allow") => ({
  type: "user.tool_confirmation",
  tool_use_id: id,
  result,
});

export const asleep = (session: TestSession) => until(async () => (await session.retrieve()).status === "rescheduling");

export const stepsOf = ({ steps }: Json): string[] => steps.map(({ name, status }: Json) => `${name} ${status}`);
