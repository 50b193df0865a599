// Gives an agent a task on a real file, through the official SDK. Start the server first, and set DROVER_API_KEY.
import Anthropic from "@anthropic-ai/sdk";
import * as tar from "tar";

// Without it the SDK would send ANTHROPIC_API_KEY, which is the provider's key and not Drover's.
if (!process.env.DROVER_API_KEY) {
  console.error("Set DROVER_API_KEY to the key that the server printed at its first start. To make another, run:");
  console.error("  node bin/drover.js keys create me --preset admin");
  process.exit(1);
}

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const client = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY });
const { agents, environments, sessions } = client.beta;

const agent = await agents.create({
  name: "Helper",
  model: "default",
  system: "You are a helpful assistant.",
  tools: [{ type: "agent_toolset_20260401" }],
});
const environment = await environments.create({ name: "Scratch" });
const session = await sessions.create({ agent: agent.id, environment_id: environment.id });

// One of Drover's own routes: it unpacks an archive into the sandbox's /workspace.
const files = tar.create({ cwd: `${import.meta.dirname}/files` }, ["."]);
await client.put(`/drover/v1/sessions/${session.id}/workspace`, { body: files });

// A stream shows only what happens after it opens, so open it before sending.
const stream = await sessions.events.stream(session.id);
const text = process.argv[2] ?? "How many lines does notes.txt have?";
await sessions.events.send(session.id, { events: [{ type: "user.message", content: [{ type: "text", text }] }] });

for await (const event of stream) {
  if (event.type === "agent.tool_use") console.log(`${event.name}: ${JSON.stringify(event.input)}`);
  if (event.type === "agent.message" || event.type === "agent.tool_result") {
    for (const block of event.content ?? []) if (block.type === "text") console.log(block.text.trimEnd());
  }
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") {
    process.exitCode = event.stop_reason.type === "end_turn" ? 0 : 1;
    break;
  }
}
