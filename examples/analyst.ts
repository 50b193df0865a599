// A data analyst takes a CSV and returns a chart. It draws SVG with what any sandbox has, so there is nothing to install.
import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import Anthropic from "@anthropic-ai/sdk";

const [csv = `${import.meta.dirname}/wool.csv`, question = "How much wool did each breed give in all?"] =
  process.argv.slice(2);

const baseURL = process.env.DROVER_URL ?? "http://127.0.0.1:7474";
const { agents, environments, files, sessions } = new Anthropic({ baseURL, apiKey: process.env.DROVER_API_KEY }).beta;

const agent = await agents.create({
  name: "Analyst",
  model: "default",
  system: `You are a data analyst. The data is in /mnt/session/uploads/data.csv: look at its first lines before anything else.
Compute every figure with a program, such as awk. You have no network, and can install nothing.
Have the program write a chart, with a title and labels, as plain SVG to /mnt/session/outputs/chart.svg. Then answer in two sentences.`,
  tools: [
    { type: "agent_toolset_20260401", default_config: { enabled: false }, configs: [{ name: "bash", enabled: true }] },
  ],
});
const environment = await environments.create({
  name: "Offline",
  config: { type: "cloud", networking: { type: "limited", allowed_hosts: [] } },
});
const upload = await files.upload({ file: createReadStream(csv) });
const session = await sessions.create({
  agent: agent.id,
  environment_id: environment.id,
  title: "Chart a CSV",
  resources: [{ type: "file", file_id: upload.id, mount_path: "data.csv" }],
});

const stream = await sessions.events.stream(session.id);
await sessions.events.send(session.id, {
  events: [{ type: "user.message", content: [{ type: "text", text: question }] }],
});
for await (const event of stream) {
  if (event.type === "agent.tool_use") console.log("›", String(event.input.command).split("\n")[0]);
  if (event.type === "agent.message") {
    for (const block of event.content) if (block.type === "text") console.log(block.text);
  }
  if (event.type === "session.error") console.error(event.error.message);
  if (event.type === "session.status_idle") break;
}

// What an agent writes under /mnt/session/outputs is among its session's files.
const outputs = await Array.fromAsync(files.list({ scope_id: session.id }));
const chart = outputs.find(({ filename }) => filename === "chart.svg");
if (chart) {
  await writeFile("chart.svg", await (await files.download(chart.id)).bytes());
  console.log("Saved chart.svg");
} else {
  console.error("The analyst made no chart.");
  process.exitCode = 1;
}
