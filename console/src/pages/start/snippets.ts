import { agentOf, environmentId, messageOf, type Plan } from "./plan.ts";

/** The quick start as a program. JSON without booleans or null is a literal in both languages, so text stays text. */

const lineCharsMax = 56;

/** On one line if it is short, and otherwise with a line for each member. */
function literal(value: unknown, indent = "", step = indent): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const isList = Array.isArray(value);
  const [open, close] = isList ? "[]" : "{}";
  const members = Object.entries(value).map(
    ([name, each]) => `${isList ? "" : `"${name}": `}${literal(each, isList ? indent : indent + step, step)}`,
  );
  const line = `${open}${members.join(", ")}${close}`;
  if (isList || line.length <= lineCharsMax) return line;
  return `{\n${members.map((member) => `${indent}${step}${member},\n`).join("")}${indent}}`;
}

const fieldsOf = (value: object, indent: string, sign: string) =>
  Object.entries(value)
    .map(([name, each]) => `${indent}${name}${sign}${literal(each, indent)},`)
    .join("\n");

const typescript = (plan: Plan, url: string) => `// npm install @anthropic-ai/sdk
import Anthropic from "@anthropic-ai/sdk";

const { agents, sessions } = new Anthropic({
  baseURL: ${literal(url)},
  apiKey: process.env.DROVER_API_KEY,
}).beta;

const agent = await agents.create({
${fieldsOf(agentOf(plan), "  ", ": ")}
});
const { id } = await sessions.create({
  agent: agent.id,
  environment_id: "${environmentId}",
});

const stream = await sessions.events.stream(id);
await sessions.events.send(id, {
  events: [${literal(messageOf(plan), "  ")}],
});
for await (const event of stream) {
  if (event.type === "agent.message") console.log(event.content[0]?.text);
  if (event.type === "session.status_idle") break;
}
`;

const python = (plan: Plan, url: string) => `# pip install anthropic
import os
from anthropic import Anthropic

client = Anthropic(
    base_url=${literal(url)},
    api_key=os.environ["DROVER_API_KEY"],
).beta

agent = client.agents.create(
${fieldsOf(agentOf(plan), "    ", "=")}
)
session = client.sessions.create(agent=agent.id, environment_id="${environmentId}")

with client.sessions.events.stream(session.id) as stream:
    client.sessions.events.send(
        session.id,
        events=[${literal(messageOf(plan), "        ", "    ")}],
    )
    for event in stream:
        if event.type == "agent.message":
            print(event.content[0].text)
        if event.type == "session.status_idle":
            break
`;

export const snippets = { TypeScript: typescript, Python: python };
