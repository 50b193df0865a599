// LangGraph.js as its own process: the same model, tools and jobs as the plain loop, with a checkpoint after each step.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { MessagesDeltaValue, MessagesValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { z } from "zod";
import type { Job } from "../plain-loop.ts";

const [database = "", history, wanted] = process.argv.slice(2);

async function openCheckpointer() {
  if (!database.startsWith("postgres"))
    return (await import("@langchain/langgraph-checkpoint-sqlite")).SqliteSaver.fromConnString(database);
  const saver = (await import("@langchain/langgraph-checkpoint-postgres")).PostgresSaver.fromConnString(database);
  await saver.setup();
  return saver;
}

const checkpointer = await openCheckpointer();
// Which is faster depends on a session's length, so the benchmark tries both.
const State = new StateSchema({ messages: history === "deltas" ? MessagesDeltaValue : MessagesValue });

async function run({ url, model, sessions }: Job): Promise<void> {
  const folders = new Map<unknown, string>();
  const bash = tool(
    async ({ command }, { configurable }) => {
      const cwd = folders.get(configurable?.thread_id) ?? mkdtempSync(join(process.cwd(), "langgraph-"));
      folders.set(configurable?.thread_id, cwd);
      return (await promisify(execFile)("bash", ["--norc", "-c", command], { cwd })).stdout;
    },
    { name: "bash", description: "Runs a command.", schema: z.object({ command: z.string() }) },
  );
  const echo = tool(({ text }) => text, {
    name: "echo",
    description: "Returns its text.",
    schema: z.object({ text: z.string() }),
  });
  const tools = [bash, echo].filter(({ name }) => name === wanted);
  const chat = new ChatAnthropic({ model, apiKey: "bench", anthropicApiUrl: url, streaming: true }).bindTools(tools);
  const graph = new StateGraph(State)
    .addNode("model", async ({ messages }) => ({ messages: [await chat.invoke(messages)] }))
    .addNode("tools", new ToolNode(tools, { handleToolErrors: false }))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile({ checkpointer });

  // With `async`, the next step does not wait for the last one's checkpoint. Drover's does.
  const session = () =>
    graph.invoke(
      { messages: [{ role: "user", content: "go" }] },
      { configurable: { thread_id: randomUUID() }, recursionLimit: 10_000, durability: "async" },
    );
  await Promise.all(Array.from({ length: sessions }, session));
}

process.on("message", (job: Job) => void run(job).then(() => process.send?.("done")));
process.send?.("ready");
