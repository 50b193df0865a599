// Runs Drover inside this program, and gives an agent two of the program's functions as tools.
import Anthropic from "@anthropic-ai/sdk";
import { createDrover, defineTool } from "drover";
import { z } from "zod";

const orders = new Map([["A-1001", { customer: "ada", item: "kettle", cents: 3900, refunded: false }]]);

function orderOf(id: string, customer: string | null) {
  const order = orders.get(id);
  if (order?.customer !== customer) throw new Error(`This customer has no order ${id}.`);
  return order;
}

const findOrder = defineTool({
  name: "find_order",
  description: "Look up one of the customer's orders.",
  input: z.object({ id: z.string().describe("As in A-1001.") }),
  rules: { effects: ["reads_private"], idempotent: true },
  run: ({ id }, { session }) => orderOf(id, session.endUser),
});

const refund = defineTool({
  name: "refund",
  description: "Pay an order back in full.",
  input: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
  permission: "always_ask",
  rules: { effects: ["changes"], limits: [{ per: "session", calls: 1 }] },
  run({ id }, { session }) {
    const order = orderOf(id, session.endUser);
    order.refunded = true;
    return `Paid back ${order.cents} cents.`;
  },
});

await using drover = await createDrover({ data: process.argv[2] ?? "drover-data", tools: [findOrder, refund] });

// The typed client knows Drover's additions to the API.
const agent = await drover.client.post("/v1/agents", {
  body: {
    name: "Shop",
    model: "default",
    system: "You help the customers of a shop with their orders.",
    drover: { function_tools: [{ name: "find_order" }, { name: "refund" }] },
  },
});
const session = await drover.client.post("/v1/sessions", {
  body: { agent: agent.id, environment_id: "env_starter", drover: { end_user: "ada" } },
});

// The official SDK works too.
const { events } = new Anthropic({ baseURL: drover.url, apiKey: drover.key }).beta.sessions;
const stream = await events.stream(session.id);
const text = "My kettle, order A-1001, came broken. Please refund it.";
await events.send(session.id, { events: [{ type: "user.message", content: [{ type: "text", text }] }] });

for await (const event of stream) {
  if (event.type === "agent.tool_use") console.log(`${event.name}: ${JSON.stringify(event.input)}`);
  if (event.type === "agent.message")
    for (const block of event.content) if (block.type === "text") console.log(block.text);
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type !== "session.status_idle") continue;
  if (event.stop_reason.type !== "requires_action") break;
  // A real shop would ask a person here, or leave the call for one to find in the console.
  for (const tool_use_id of event.stop_reason.event_ids)
    await events.send(session.id, { events: [{ type: "user.tool_confirmation", tool_use_id, result: "allow" }] });
  console.log("(approved)");
}
console.log(`Refunded: ${orders.get("A-1001")?.refunded}`);
