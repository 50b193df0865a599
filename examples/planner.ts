// A strong model writes the steps, the default model carries them out, and a step that fails goes back to the planner.
import { DroverClient } from "drover/client";

const [strong = "default"] = process.argv.slice(2);
const drover = new DroverClient({
  url: process.env.DROVER_URL ?? "http://127.0.0.1:7474",
  key: process.env.DROVER_API_KEY,
});

const task =
  "Write a shell script that gives the lambing date, 147 days after a date of mating. Test it on a leap year.";

const agent = await drover.post("/v1/agents", {
  body: {
    name: "Scripter",
    model: "default",
    tools: [{ type: "agent_toolset_20260401" }],
    drover: { planner: { model: strong, max_revisions: 2 } },
  },
});
const { id: session } = await drover.post("/v1/sessions", {
  body: { agent: agent.id, environment_id: "env_starter", title: "Lambing dates" },
});

const stream = await drover.follow(session);
await drover.post("/v1/sessions/:session/events", {
  params: { session },
  body: { events: [{ type: "user.message", content: [{ type: "text", text: task }] }] },
});
for await (const event of stream) {
  if (event.type === "session.thread_created") console.log("Planning…");
  if (event.type === "session.status_idle") break;
}

const { data: plan } = await drover.get("/drover/v1/sessions/:session/work_plan", { params: { session } });
for (const { number, title, status, result } of plan?.steps ?? [])
  console.log(`${number}. ${title} (${status})${result ? `: ${result}` : ""}`);
if (plan?.status !== "completed") {
  console.error(plan?.reason ?? "The work was not finished.");
  process.exitCode = 1;
}
