// A coordinator has two reviewers read the same project side by side, and joins what they find.
import { createReadStream } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, files, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

/** The coordinator chooses by the name and the description. It never sees the system prompt. */
const reviewer = (name: string, description: string) =>
  agents.create({
    name,
    description,
    model: "default",
    system: `${description} The files are in /mnt/session/uploads. Report in three sentences at most.`,
    tools: [
      {
        type: "agent_toolset_20260401",
        default_config: { enabled: false },
        configs: [
          { name: "read", enabled: true },
          { name: "glob", enabled: true },
        ],
      },
    ],
  });

const reviewers = await Promise.all([
  reviewer("logic", "Finds inputs for which code gives a wrong result."),
  reviewer("coverage", "Finds the cases that a project's tests leave out."),
]);
const coordinator = await agents.create({
  name: "Review lead",
  model: "default",
  system: "Start all your reviewers at once, and wait for them. Then list their findings, the gravest first.",
  multiagent: { type: "coordinator", agents: reviewers.map(({ id }) => id) },
});

const resources = await Promise.all(
  ["src/rations.sh", "test.sh"].map(async (mount_path) => {
    const { id } = await files.upload({ file: createReadStream(`${import.meta.dirname}/rations/${mount_path}`) });
    return { type: "file" as const, file_id: id, mount_path };
  }),
);
const session = await sessions.create({
  agent: coordinator.id,
  environment_id: "env_starter",
  title: "Review a project",
  resources,
});

// The session's stream is the coordinator's. Each worker has a stream of its own, under `sessions.threads`.
const stream = await sessions.events.stream(session.id);
await sessions.events.send(session.id, {
  events: [{ type: "user.message", content: [{ type: "text", text: "Review the uploaded project." }] }],
});
const textOf = (blocks: readonly { type: string; text?: string }[]) => blocks.map(({ text }) => text ?? "").join("");
for await (const event of stream) {
  if (event.type === "session.thread_created") console.log(`› ${event.agent_name} has started`);
  if (event.type === "agent.thread_message_received")
    console.log(`‹ ${event.from_agent_name}: ${textOf(event.content)}`);
  if (event.type === "agent.message") console.log(textOf(event.content));
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") break;
}
