// The default model solves a puzzle, and asks a stronger one, which sees its whole conversation, before it answers.
import Anthropic from "@anthropic-ai/sdk";

const [strong = "default"] = process.argv.slice(2);
const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const puzzle = "Counted by twos, threes or fives, my flock leaves one over, and by sevens none. How small can it be?";

const agent = await agents.create({
  name: "Puzzler",
  model: "default",
  system: "Work the puzzle out, ask the advisor to check your reasoning, and then answer in a sentence.",
  multiagent: { type: "coordinator", agents: [{ type: "advisor", model: strong }] },
});
const session = await sessions.create({ agent: agent.id, environment_id: "env_starter", title: "A puzzle" });

const stream = await sessions.events.stream(session.id);
await sessions.events.send(session.id, {
  events: [{ type: "user.message", content: [{ type: "text", text: puzzle }] }],
});
for await (const event of stream) {
  if (event.type === "agent.message" || event.type === "agent.thread_message_received") {
    const speaker = event.type === "agent.message" ? "Agent" : "Advisor";
    for (const block of event.content) if (block.type === "text") console.log(`${speaker}: ${block.text}`);
  }
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") break;
}
