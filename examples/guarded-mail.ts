// A guarded agent reads a page and mails a summary. Mail to an address that you typed goes unasked, and mail to one from
// the page waits for you. This program plays the mail server, and only prints what it is given.
import { createInterface } from "node:readline";
import Anthropic from "@anthropic-ai/sdk";

const requests = process.argv.slice(2);
if (requests.length === 0) {
  console.error('Usage: node examples/guarded-mail.ts "Mail a summary of URL to ADDRESS" ["Now to its author"]...');
  process.exit(2);
}

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, environments, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const text = { type: "string" };
const clerk = {
  name: "Guarded clerk",
  model: "default",
  tools: [
    {
      type: "agent_toolset_20260401" as const,
      default_config: { enabled: false },
      configs: [{ name: "web_fetch" as const, enabled: true }],
    },
    {
      type: "custom" as const,
      name: "send_mail",
      description: "Send a mail.",
      input_schema: { type: "object" as const, properties: { to: text, subject: text, body: text }, required: ["to"] },
      // These two may come from a page. Any other argument that does makes the call ask.
      drover: { rules: { content_arguments: ["subject", "body"] } },
    },
  ],
  drover: { guarded: true },
};
const agent = await agents.create(clerk);
const environment = await environments.create({ name: "Scratch" });
const { id } = await sessions.create({ agent: agent.id, environment_id: environment.id, title: "Guarded mail" });

const terminal = createInterface({ input: process.stdin });
const answers = terminal[Symbol.asyncIterator]();

async function approved(call: { id: string; name: string; input: object; drover?: { reason: string } }) {
  console.log(`${call.name} ${JSON.stringify(call.input)} asks, as ${call.drover?.reason}. Allow it? [y/N]`);
  const result = /^y(es)?$/i.test((await answers.next()).value?.trim() ?? "") ? "allow" : "deny";
  await sessions.events.send(id, { events: [{ type: "user.tool_confirmation", tool_use_id: call.id, result }] });
  return result === "allow";
}

for (const request of requests) {
  const stream = await sessions.events.stream(id);
  await sessions.events.send(id, { events: [{ type: "user.message", content: [{ type: "text", text: request }] }] });
  for await (const event of stream) {
    if (event.type === "agent.tool_use" || event.type === "agent.custom_tool_use") {
      const verdict = "evaluated_permission" in event && event.evaluated_permission;
      const mayRun = verdict === "ask" ? await approved(event) : verdict === "allow";
      if (mayRun && event.type === "agent.custom_tool_use") {
        console.log(`Mail to ${String(event.input.to)}: ${String(event.input.body)}`);
        await sessions.events.send(id, { events: [{ type: "user.custom_tool_result", custom_tool_use_id: event.id }] });
      }
    }
    if (event.type === "agent.message")
      for (const block of event.content) if (block.type === "text") console.log(block.text);
    if (event.type === "session.error") console.log(event.error.message);
    if (event.type === "session.status_idle" && event.stop_reason.type !== "requires_action") break;
  }
}
terminal.close();
