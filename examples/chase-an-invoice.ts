// A fixed workflow chases an invoice: it retries a ledger that is down, sends a reminder, waits, and asks you before it
// stops deliveries. No model is asked. The plan is workflows/invoice.plan, and this program plays the ledger.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import Anthropic from "@anthropic-ai/sdk";

const { values } = parseArgs({ options: { "grace-seconds": { type: "string", default: "5" } } });
const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, environments, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const terminal = createInterface({ input: process.stdin });
const answers = terminal[Symbol.asyncIterator]();
let lookUps = 0;

async function carryOut(name: string, input: Record<string, unknown>): Promise<{ text: string; is_error?: true }> {
  if (name === "ask_user") {
    console.log(input.question, "[yes/no]");
    return { text: (await answers.next()).value?.trim() || "no" };
  }
  console.log(name, JSON.stringify(input));
  if (name !== "look_up_invoice") return { text: "Done." };
  return lookUps++ === 0 ? { text: "The ledger is down.", is_error: true } : { text: '{"paid": false}' };
}

const chaser = {
  name: "Invoice chaser",
  model: "default",
  tools: Object.entries({
    look_up_invoice: "Say whether an invoice is paid.",
    send_reminder: "Write to a customer.",
    stop_deliveries: "Stop a customer's deliveries.",
  }).map(([name, description]) => ({ type: "custom", name, description, input_schema: { type: "object" } }) as const),
  drover: { workflow: readFileSync(new URL("workflows/invoice.plan", import.meta.url), "utf8") },
};
const agent = await agents.create(chaser);
const environment = await environments.create({ name: "Scratch" });
const { id } = await sessions.create({ agent: agent.id, environment_id: environment.id, title: "Invoice 1042" });

const order = { invoice: "1042", customer: "Hill Farm", amount: 480, grace_ms: Number(values["grace-seconds"]) * 1000 };
const stream = await sessions.events.stream(id);
await sessions.events.send(id, {
  events: [{ type: "user.message", content: [{ type: "text", text: JSON.stringify(order) }] }],
});

for await (const event of stream) {
  if (event.type === "agent.custom_tool_use") {
    const { text, is_error } = await carryOut(event.name, event.input);
    const content = [{ type: "text" as const, text }];
    await sessions.events.send(id, {
      events: [{ type: "user.custom_tool_result", custom_tool_use_id: event.id, content, is_error }],
    });
  }
  if (event.type === "session.status_rescheduled") console.log("(asleep)");
  if (event.type === "agent.message")
    for (const block of event.content) if (block.type === "text") console.log(block.text);
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle" && event.stop_reason.type !== "requires_action") {
    if (event.stop_reason.type !== "end_turn") process.exitCode = 1;
    break;
  }
}
terminal.close();
