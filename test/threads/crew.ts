import { ofType, type Rig, type TestSession, textOf } from "../support/rig.ts";
import { bash, type Script } from "../support/scripted/server.ts";
import type { Json, ScriptedCall } from "../support/scripted/shapes.ts";
import { call, eventsOn, lastText, member, start, threadsOf, wait } from "./support.ts";

/** Agents that make whatever calls they are sent, so that a test can drive each thread by itself. A string is a command. */

type Order = string | ScriptedCall;

/** Spelt so that no address or name in it can be taken from the message itself. */
export function orders(...calls: Order[]): string {
  const listed = JSON.stringify(calls.map((each) => (typeof each === "string" ? bash(each) : each)));
  return `orders:${Buffer.from(listed).toString("hex")}`;
}

export const obeying: Script = (request) => {
  const [, listed] = /orders:(\w+)/.exec(lastText(request)) ?? [];
  const calls = listed ? JSON.parse(Buffer.from(listed, "hex").toString()) : [];
  return calls.length > 0 ? { calls } : { text: "done" };
};

/** Calls of the lead's, which start a member with orders or give it more. */
export const starting = (name: string, ...calls: Order[]) => start(name, orders(...calls));
export const telling = (to: string, ...calls: Order[]) => call("send_to_agent", { to, message: orders(...calls) });

export const once = (file: string) => `until [ -e /workspace/${file} ]; do sleep 0.02; done`;

/** A session whose lead has a member for each of these, by name. */
export async function crew(rig: Rig, fields: Record<string, object>, { agent = {}, drover = {}, ...more }: Json = {}) {
  const members: Record<string, Awaited<ReturnType<typeof member>>> = {};
  for (const [name, own] of Object.entries(fields)) members[name] = await member(rig, name, obeying, own);
  const multiagent = { type: "coordinator", agents: Object.values(members).map(({ id }) => id) };
  const session = await rig.sessionIn({ pool_max: 0, ...drover }, obeying, {
    ...more,
    agent: { multiagent, ...agent },
  });
  return Object.assign(session, { members });
}

/** Has the lead make these calls, and wait for its threads. */
export function lead(session: TestSession, ...calls: Order[]): Promise<Json[]> {
  return session.turn(orders(...calls, wait));
}

/** The results of all of a thread's calls so far, but for those by which threads talk. */
export async function resultsOn(session: TestSession, name: string): Promise<string[]> {
  const { id } = (await threadsOf(session)).find(({ drover }) => drover.name === name);
  const events = await eventsOn(session, id);
  const talk = ofType(events, "agent.tool_use").filter((use) => /_agents?$/.test(use.name));
  return events
    .filter(({ type, tool_use_id }) => type.endsWith("tool_result") && !talk.some((use) => use.id === tool_use_id))
    .map(textOf);
}

/** Answers the last call that any thread has put to the user. */
export async function confirmLast(session: TestSession, result = "allow"): Promise<Json[]> {
  const [tool_use_id] = (await session.history()).at(-1).stop_reason.event_ids;
  return session.exchange([{ type: "user.tool_confirmation", tool_use_id, result }]);
}
