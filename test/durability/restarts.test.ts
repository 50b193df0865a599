import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Clock } from "../support/clock.ts";
import { mcpTool, mockMcp, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { customTool, Rig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { demand, type Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";

const rig = new Rig();
const clock = new Clock(rig.server);
beforeAll(async () => {
  await rig.start((url) => {
    const thinker = { provider: "openai-compatible", id: "thinker", base_url: `${url}/v1`, profile: "deepseek" };
    return { config: { ...openLoopback, models: { thinker }, sandboxes: { pool_max: 0 } } };
  });
});
afterAll(() => rig[Symbol.asyncDispose]());

test("a server that is killed just as a sandbox is made leaves none without an owner", async () => {
  const session = await rig.session(steps(bash("true")));
  await session.send(userMessage("go"));
  await until(() => existsSync(session.folder));
  await rig.server.restart("SIGKILL");
  await session.settled();
  expect(readdirSync(dirname(session.folder))).toEqual([session.sandboxId]);
  await session.expectUsable();
  await rig.client.beta.sessions.delete(session.id);
  await until(() => readdirSync(`${dirname(dirname(session.folder))}/.cells`).length === 0);
});

test("a restart, a changed clock and a reordered MCP list keep the prompt's prefix, and the reasoning that must be echoed", async () => {
  const tools = Array.from("abc").map((name) => mcpTool(name));
  using server = await mockMcp({ tools });
  const script = steps({ reasoning: "hm", calls: [{ name: "ask" }] }, { name: "mcp__it__a" }, { text: "one" });
  const { requests } = rig.model.add((request, earlier) => {
    const reply = request.body.messages.find(({ role }: Json) => role === "assistant");
    demand(!reply || reply.reasoning_content === "hm", "reasoning_content must be passed back");
    return script(request, earlier);
  }, "thinker");
  const using = usingServers({ it: server.url });
  const agent = { ...using, model: "thinker", system: "Rules.", tools: [...using.tools, customTool("ask")] };
  const session = await rig.session(steps(), { agent });
  const [custom_tool_use_id] = (await session.turn()).at(-1).stop_reason.event_ids;

  server.options.tools = tools.toReversed();
  await rig.server.restart("SIGKILL");
  await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id }]);
  await clock.set(new Date(Date.now() + 400 * 86_400_000).toISOString());
  await session.turn();
  await session.expectUsable();
  const prompts = requests.map(({ body }) => JSON.stringify([body.tools, ...body.messages]).slice(0, -1));
  expect(prompts.map((prompt, index) => prompt.startsWith(prompts[index - 1] ?? ""))).toEqual(Array(5).fill(true));
});
