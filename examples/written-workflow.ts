// An agent writes a workflow that asks an expert about each topic, side by side. This program follows the run by the
// API's workflow_run events, and then prints the plan that the agent wrote.
import Anthropic from "@anthropic-ai/sdk";
import { DroverClient } from "drover/client";

const topics = process.argv.length > 2 ? process.argv.slice(2) : ["shearing", "lambing", "foot rot"];
const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, environments, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const expert = await agents.create({
  name: "expert",
  model: "default",
  description: "Gives one piece of advice on a topic",
  system: "Give a sheep farmer one sentence of advice on the topic.",
});
const lead = await agents.create({
  name: "Almanac editor",
  model: "default",
  system: "Write a workflow that asks the expert about every topic at once, in a phase. Then sum up its result.",
  multiagent: {
    type: "multiagent_20261001",
    subagents: { type: "disabled" },
    workflows: { type: "enabled", predefined_agents: [expert.id] },
  },
});
const environment = await environments.create({ name: "Scratch" });
const { id } = await sessions.create({ agent: lead.id, environment_id: environment.id, title: "Almanac" });

const stream = await sessions.events.stream(id);
const text = `The topics: ${topics.join(", ")}`;
await sessions.events.send(id, { events: [{ type: "user.message", content: [{ type: "text", text }] }] });

const phases = new Map<string, string>();
for await (const event of stream) {
  if (event.type === "workflow_run.created") {
    console.log(`Run: ${event.name}`);
    for (const phase of event.phases) phases.set(phase.id, phase.name);
  }
  if (event.type === "workflow_run.phase_started") console.log(`Phase: ${phases.get(event.workflow_run_phase_id)}`);
  if (event.type === "workflow_run.error") console.log(event.error.message);
  if (event.type === "workflow_run.status_ended") console.log(`Ended: ${event.result.type}`);
  if (event.type === "agent.message")
    for (const block of event.content) if (block.type === "text") console.log(block.text);
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") {
    if (event.stop_reason.type !== "end_turn") process.exitCode = 1;
    break;
  }
}

const drover = new DroverClient({ url: baseURL, key: process.env.DROVER_API_KEY });
const runs = await drover.get("/drover/v1/sessions/:session/workflow_runs", { params: { session: id } });
for (const { source, steps } of runs.data) console.log(`\nThis plan made ${steps.length} calls:\n${source}`);
