import { expect } from "vitest";
import { ofType, type Rig, type TestSession } from "../support/rig.ts";
import type { Script } from "../support/scripted/server.ts";
import type { Json, ScriptedCall, Seen } from "../support/scripted/shapes.ts";

export const call = (name: string, input: object = {}): ScriptedCall => ({ name, input });
export const start = (agent: string, message = "work", more = {}) => call("create_agent", { agent, message, ...more });
export const wait = call("wait_for_agents");
export const lastText = ({ messages }: Seen) => messages.at(-1)?.text ?? "";
export const allText = ({ messages }: Seen) => messages.map(({ text }) => text).join("\n");

/** A saved agent with a scripted model of its own. */
export async function member(rig: Rig, name: string, script: Script, more = {}) {
  const { id: model, requests } = rig.model.add(script);
  const { id } = await rig.client.beta.agents.create({ name, model: `anthropic/${model}`, ...more });
  return { id, requests };
}

export function coordinator(rig: Rig, script: Script, members: Json[], { agent = {}, session = {} } = {}) {
  const multiagent = { type: "coordinator", agents: members.map((each) => each.id ?? each) };
  return rig.session(script, { agent: { tools: [], multiagent, ...agent }, session });
}

export function threadsOf({ rig, id }: TestSession): Promise<Json[]> {
  return Array.fromAsync(rig.client.beta.sessions.threads.list(id));
}

export function eventsOn({ rig, id }: TestSession, thread: string): Promise<Json[]> {
  return Array.fromAsync(rig.client.beta.sessions.threads.events.list(thread, { session_id: id }));
}

/** The session said once that it runs, and once, last of all, that it has stopped. */
export function expectOneRun(events: Json[], stop_reason: Json = { type: "end_turn" }): void {
  expect(ofType(events, "session.status_running")).toHaveLength(1);
  expect(ofType(events, "session.status_idle")).toEqual([events.at(-1)]);
  expect(events.at(-1).stop_reason).toEqual(stop_reason);
}

/** Claims and completes tasks until none is left. For each it first makes the calls that `work` gives. */
export function teammate(work: (id: string) => ScriptedCall[] = () => []): Script {
  return (request) => {
    const text = lastText(request);
    if (text.includes("No task is left")) return { text: "no more" };
    const [, id] = /You have the task (\S+):/.exec(text) ?? [];
    const finishing = id ? [...work(id), call("update_task", { id, status: "completed", result: `Did ${id}.` })] : [];
    return { calls: [...finishing, call("claim_task")] };
  };
}
