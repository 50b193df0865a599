// A publisher writes a post on each topic, in a session each. The server holds every post until you have reviewed it,
// and keeps all sessions to one posting rate. The blog runs here, on loopback, so the server's drover.yaml needs:
//
//   egress: { allow_private: ["127.0.0.1"] }
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import Anthropic from "@anthropic-ai/sdk";

const { values, positionals } = parseArgs({
  options: { "seconds-apart": { type: "string", default: "10" } },
  allowPositionals: true,
});
const topics = positionals.length > 0 ? positionals : ["lambing season", "the new sheepdog"];

const posts: string[] = [];
const blog = createServer((request, response) => {
  response.setHeader("content-type", "text/plain; charset=utf-8");
  if (request.method !== "POST") response.end(posts.join("\n"));
  else text(request).then((post) => response.end(`Published as post ${posts.push(post)}.`), console.error);
});
await once(blog.listen(0, "127.0.0.1"), "listening");
const blogUrl = `http://127.0.0.1:${(blog.address() as AddressInfo).port}/posts`;
console.log(`The blog is at ${blogUrl}`);

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, environments, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

// A post that comes too soon waits its turn, and a fourth in ten minutes is refused. The count outlasts this program.
const rate = { per: "tenant", calls: 3, window_seconds: 600, spacing_ms: Number(values["seconds-apart"]) * 1000 };
const publish = {
  name: "publish_post",
  description: "Publish a post on the farm's blog.",
  url: blogUrl,
  input_schema: {
    type: "object",
    properties: { title: { type: "string" }, body: { type: "string" } },
    required: ["title", "body"],
  },
  permission_policy: { type: "always_ask" },
  rules: { limits: [rate] },
};
const publisher = {
  name: "Publisher",
  model: "default",
  system: "You write for a farm's blog. Publish one post of two sentences on the topic. If it is refused, stop.",
  drover: { http_tools: [publish] },
};
const agent = await agents.create(publisher);
const environment = await environments.create({ name: "Scratch" });

const terminal = createInterface({ input: process.stdin });
const answers = terminal[Symbol.asyncIterator]();
let lastReview = Promise.resolve(false);

/** Asks about one post at a time. */
function review(post: object): Promise<boolean> {
  lastReview = lastReview.then(async () => {
    console.log(post, "\nPublish this? [y/N]");
    return /^y(es)?$/i.test((await answers.next()).value?.trim() ?? "");
  });
  return lastReview;
}

async function write(topic: string): Promise<void> {
  const { id } = await sessions.create({ agent: agent.id, environment_id: environment.id, title: topic });
  const stream = await sessions.events.stream(id);
  await sessions.events.send(id, { events: [{ type: "user.message", content: [{ type: "text", text: topic }] }] });

  for await (const event of stream) {
    if (event.type === "agent.tool_use" && event.evaluated_permission === "ask") {
      const result = (await review(event.input)) ? "allow" : "deny";
      await sessions.events.send(id, { events: [{ type: "user.tool_confirmation", tool_use_id: event.id, result }] });
    }
    if (event.type === "session.status_rescheduled") console.log(`${topic}: waiting`);
    if (event.type === "agent.tool_result") {
      for (const block of event.content ?? []) if (block.type === "text") console.log(`${topic}: ${block.text}`);
    }
    if (event.type === "session.error") console.error(`${topic}: ${event.error.message}`);
    if (event.type === "session.status_idle" && event.stop_reason.type !== "requires_action") {
      if (event.stop_reason.type !== "end_turn") process.exitCode = 1;
      return;
    }
  }
}

await Promise.all(topics.map(write));
console.log(`\nThe blog has:\n${posts.join("\n") || "no posts"}`);
terminal.close();
blog.close();
