// A news digest on a schedule. Each run reads the feeds, drops what is stale or repeated, cites each source with its
// time, and waits for review. The plan is workflows/digest.plan. This program deploys it, and reviews a first run.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import Anthropic from "@anthropic-ai/sdk";

const { values, positionals: feeds } = parseArgs({
  options: { cron: { type: "string", default: "0 7 * * *" }, timezone: { type: "string", default: "UTC" } },
  allowPositionals: true,
});
if (feeds.length === 0) {
  console.error("Usage: node examples/news-digest.ts [--cron LINE] [--timezone ZONE] FEED_URL...");
  process.exit(2);
}

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { beta } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY });

const editor = {
  name: "News digest",
  model: "default",
  tools: [
    {
      type: "agent_toolset_20260401" as const,
      // To write a digest is to publish it. A review that nobody gives lapses before the next day's run.
      configs: [
        {
          name: "write" as const,
          permission_policy: { type: "always_ask" as const },
          drover: { rules: { approval_seconds: 20 * 60 * 60 } },
        },
      ],
    },
  ],
  drover: { workflow: readFileSync(new URL("workflows/digest.plan", import.meta.url), "utf8") },
};
const agent = await beta.agents.create(editor);
const allowed_hosts = [...new Set(feeds.map((feed) => new URL(feed).hostname))];
const environment = await beta.environments.create({
  name: "News",
  config: { type: "cloud", networking: { type: "limited", allowed_hosts } },
});
// Each run is a new session, so what has been published is kept in a memory store.
const store = await beta.memoryStores.create({ name: "digest" });
const deployment = await beta.deployments.create({
  name: "News digest",
  agent: agent.id,
  environment_id: environment.id,
  resources: [{ type: "memory_store", memory_store_id: store.id }],
  initial_events: [{ type: "user.message", content: [{ type: "text", text: JSON.stringify({ feeds }) }] }],
  schedule: { type: "cron", expression: values.cron, timezone: values.timezone },
});
console.log(`${deployment.id} next runs at ${deployment.schedule?.upcoming_runs_at?.[0]}. Here is a run now.`);

const { session_id: id, error } = await beta.deployments.run(deployment.id);
if (!id) throw new Error(error?.message);

const terminal = createInterface({ input: process.stdin });
const answers = terminal[Symbol.asyncIterator]();
// The run has begun already, so the stream is asked for from its start.
for await (const event of await beta.sessions.events.stream(id, {}, { headers: { "Last-Event-ID": "0" } })) {
  if (event.type === "agent.tool_use" && event.evaluated_permission === "ask") {
    console.log(event.input.content, "\nPublish this? [y/N]");
    const result = /^y(es)?$/i.test((await answers.next()).value?.trim() ?? "") ? "allow" : "deny";
    await beta.sessions.events.send(id, {
      events: [{ type: "user.tool_confirmation", tool_use_id: event.id, result }],
    });
  }
  if (event.type === "agent.message")
    for (const block of event.content) if (block.type === "text") console.log(block.text);
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle" && event.stop_reason.type !== "requires_action") {
    if (event.stop_reason.type !== "end_turn") process.exitCode = 1;
    break;
  }
}
terminal.close();
