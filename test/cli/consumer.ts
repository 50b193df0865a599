// A user's program. The installation test compiles it strictly against the installed package, and runs it.
import { createDrover, defineHarness, defineTool, type Move } from "drover";
import { DroverClient } from "drover/client";
import { z } from "zod";

const ignore = (value: unknown) => value;

const add = defineTool({
  name: "add",
  description: "Adds.",
  input: z.object({ a: z.number(), b: z.number().default(2) }),
  run(input) {
    // @ts-expect-error The schema has no such field.
    ignore(input.c);
    return input.a + input.b;
  },
});

const pick = defineTool({
  name: "pick",
  description: "Picks.",
  input: {
    type: "object",
    properties: { from: { type: "array", items: { enum: ["x", "y"] } }, at: { type: "integer" } },
    required: ["from"],
  },
  run({ from, at }): "x" | "y" | undefined {
    // @ts-expect-error It is not required.
    ignore(at satisfies number);
    return from[at ?? 0];
  },
});

const plan = defineHarness({
  name: "plan",
  initial: 0,
  evolve: (sum, more: number) => sum + more,
  decide({ state, history }): Move<number> {
    const last = history.at(-1);
    if (last?.type !== "reply") return { type: "reply", calls: [{ name: "add", input: { a: 1 } }] };
    if (state === 0) return { type: "append", entry: Number(last.calls[0]?.result) };
    return last.text ? { type: "end" } : { type: "reply", text: `The sum is ${state}.` };
  },
});

// @ts-expect-error Its entries are numbers.
defineHarness({ ...plan, decide: () => ({ type: "append", entry: "one" }) });

await using drover = await createDrover({
  data: "embedded",
  config: { limits: { steps_per_turn: 5 } },
  tools: [add, pick],
  harnesses: [plan],
});
const client: typeof drover.client = new DroverClient({ url: drover.url, key: drover.key });
const agent = await client.post("/v1/agents", {
  body: { name: "Adder", model: "default", drover: { harness: "plan", function_tools: [{ name: "add" }] } },
});
// @ts-expect-error An agent has no such field.
ignore(agent.nothing);

const { id } = await client.post("/v1/sessions", {
  body: {
    agent: agent.id,
    environment_id: "env_starter",
    initial_events: [{ type: "user.message", content: [{ type: "text", text: "go" }] }],
  },
});
for await (const event of await client.follow(id, { after: 0 })) {
  if (event.type === "agent.message") console.log(event.content[0]?.text);
  if (event.type === "session.status_idle") break;
}

const page = await (await fetch(await drover.consoleLink())).text();
const script = await fetch(new URL(/<script[^>]* src="([^"]+)"/.exec(page)?.[1] ?? "", drover.url));
console.log(script.status, script.headers.get("content-type"));
await script.arrayBuffer();
