// A coding agent mends a failing test. It can run only the commands on a list, and can change the code but not the test.
import Anthropic from "@anthropic-ai/sdk";
import * as tar from "tar";

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const client = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY });
const { agents, environments, sessions } = client.beta;

// Drover's additions go under `drover`, which the SDK passes on. The gateway holds every call to these rules.
const heldTo = (constraint: object) => ({ enabled: true, drover: { rules: { constraints: [constraint] } } });
const test = "bash test.sh";

const agent = await agents.create({
  name: "Mender",
  model: "default",
  system: `You mend bugs. Run \`${test}\` to see what fails, edit the code in src/, and run it again until it passes.`,
  tools: [
    {
      type: "agent_toolset_20260401",
      default_config: { enabled: false },
      configs: [
        { name: "bash", ...heldTo({ type: "commands", allowed: [test, "ls *", "cat *"], otherwise: "deny" }) },
        { name: "edit", ...heldTo({ type: "paths", roots: ["/workspace/src"] }) },
        { name: "read", enabled: true },
      ],
    },
  ],
});
const environment = await environments.create({
  name: "Offline",
  config: { type: "cloud", networking: { type: "limited", allowed_hosts: [] } },
});
const session = await sessions.create({ agent: agent.id, environment_id: environment.id, title: "Mend the test" });
const route = `/drover/v1/sessions/${session.id}`;
await client.put(`${route}/workspace`, { body: tar.create({ cwd: `${import.meta.dirname}/rations` }, ["."]) });

const stream = await sessions.events.stream(session.id);
const { data: sent } = await sessions.events.send(session.id, {
  events: [{ type: "user.message", content: [{ type: "text", text: "The test fails. Please mend it." }] }],
});

// The verdict is the test's own, and not the model's word. An edit voids it.
const calls = new Map<string, { name: string; input: Record<string, unknown> }>();
let passes = false;
for await (const event of stream) {
  if (event.type === "agent.tool_use") {
    calls.set(event.id, event);
    console.log(event.evaluated_permission === "deny" ? "✗" : "›", event.name, JSON.stringify(event.input));
  }
  if (event.type === "agent.tool_result") {
    const call = calls.get(event.tool_use_id);
    if (call?.input.command === test) passes = !event.is_error;
    if (call?.name === "edit" && !event.is_error) passes = false;
  }
  if (event.type === "agent.message" || event.type === "agent.tool_result") {
    for (const block of event.content ?? []) if (block.type === "text") console.log(block.text.trimEnd());
  }
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") break;
}

const changes = await client.get<{ data: { patch?: string }[] }>(`${route}/diff`, { query: { from: sent?.[0]?.id } });
for (const { patch } of changes.data) if (patch) console.log(`\n${patch}`);
console.log(passes ? "The test passes." : "The test has not passed.");
process.exitCode = passes ? 0 : 1;
