// A lead puts a small handbook on the task list, and its teammates share the chapters out among themselves.
import { DroverClient } from "drover/client";

const [topic = "keeping a dozen sheep"] = process.argv.slice(2);
const drover = new DroverClient({
  url: process.env.DROVER_URL ?? "http://127.0.0.1:7474",
  key: process.env.DROVER_API_KEY,
});

const writer = await drover.post("/v1/agents", {
  body: {
    name: "writer",
    description: "Writes or edits a chapter.",
    model: "default",
    system: "Give each task's text, of 100 words at most, as its result. Keep agreed terms on the blackboard.",
  },
});
const lead = await drover.post("/v1/agents", {
  body: {
    name: "Editor",
    model: "default",
    system: "Make a task for each of three chapters, and a foreword that depends on them all. Start two writers.",
    multiagent: { type: "coordinator", agents: [writer.id] },
    drover: { team: true },
  },
});
const { id: session } = await drover.post("/v1/sessions", {
  body: { agent: lead.id, environment_id: "env_starter", title: "Write a handbook" },
});

const stream = await drover.follow(session);
await drover.post("/v1/sessions/:session/events", {
  params: { session },
  body: { events: [{ type: "user.message", content: [{ type: "text", text: `A handbook on ${topic}.` }] }] },
});
for await (const event of stream) {
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") break;
}

const { data: tasks } = await drover.get("/drover/v1/sessions/:session/tasks", { params: { session } });
for (const { id, status, owner, result } of tasks)
  console.log(`## ${id} (${status}${owner ? ` by ${owner.name}` : ""})\n${result ?? ""}\n`);
if (tasks.length === 0 || tasks.some(({ status }) => status !== "completed")) process.exitCode = 1;
