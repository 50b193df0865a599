// An agent writes a document, a grader holds it to a rubric, and the agent revises until the grader is satisfied.
import Anthropic from "@anthropic-ai/sdk";

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, files, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const description = "Write a year's feeding plan for twelve ewes to /mnt/session/outputs/feeding.md.";
const rubric = `- It has a section for each of the four seasons.
- Every amount has a unit, and is for the whole flock.
- It has 200 words at most.`;

const agent = await agents.create({ name: "Writer", model: "default", tools: [{ type: "agent_toolset_20260401" }] });
const session = await sessions.create({ agent: agent.id, environment_id: "env_starter", title: "A feeding plan" });

const stream = await sessions.events.stream(session.id);
await sessions.events.send(session.id, {
  events: [{ type: "user.define_outcome", description, rubric: { type: "text", content: rubric }, max_iterations: 3 }],
});
for await (const event of stream) {
  if (event.type === "span.outcome_evaluation_end")
    console.log(`Evaluation ${event.iteration + 1}: ${event.result}. ${event.explanation}`);
  if (event.type === "session.status_idle") break;
}

for await (const { id } of files.list({ scope_id: session.id })) console.log(await (await files.download(id)).text());
const { outcome_evaluations } = await sessions.retrieve(session.id);
if (outcome_evaluations.at(-1)?.result !== "satisfied") process.exitCode = 1;
