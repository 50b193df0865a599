import { spawnSync } from "node:child_process";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { LanguageModelV4Prompt, LanguageModelV4ToolCall } from "@ai-sdk/provider";
import { z } from "zod";
import { installProgram } from "../../../src/host/install.ts";
import type { LocalEndpoint } from "../../../src/models/local/llama-server.ts";
import {
  type SandboxToolName,
  sandboxToolDescriptions,
  sandboxToolInputs,
  sandboxToolNames,
} from "../../../src/protocol/tools.ts";

export interface Trial {
  readonly task: string;
  /** The folder that the model's commands see as their working directory. */
  readonly folder: string;
  readonly system?: string;
  readonly tools?: readonly SandboxToolName[];
}

export interface Outcome {
  readonly call?: { readonly tool: string; readonly input: unknown; readonly output: string };
  readonly answer: string;
}

/** Gives a model a task, carries out one tool call if it makes one, and takes its answer. */
export async function runTrial(endpoint: LocalEndpoint, trial: Trial): Promise<Outcome> {
  const { task, folder, system = "You are a helpful assistant.", tools = sandboxToolNames } = trial;
  const prompt: LanguageModelV4Prompt = [
    { role: "system", content: system },
    { role: "user", content: [{ type: "text", text: task }] },
  ];
  const first = await ask(endpoint, prompt, tools);
  if (!first.call) return { answer: first.text };

  const { toolCallId, toolName } = first.call;
  const input: unknown = JSON.parse(first.call.input);
  const output = await runTool(toolName, input, folder);
  prompt.push(
    { role: "assistant", content: [{ type: "tool-call", toolCallId, toolName, input }] },
    { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output: { type: "text", value: output } }] },
  );
  return { call: { tool: toolName, input, output }, answer: (await ask(endpoint, prompt, tools)).text };
}

async function ask(endpoint: LocalEndpoint, prompt: LanguageModelV4Prompt, tools: readonly SandboxToolName[]) {
  const provider = createOpenAICompatible({ name: "local", baseURL: endpoint.baseUrl, apiKey: endpoint.apiKey });
  const { stream } = await provider.chatModel(endpoint.id).doStream({
    prompt,
    maxOutputTokens: 100,
    toolChoice: { type: "auto" },
    tools: tools.map((name) => ({
      type: "function",
      name,
      description: sandboxToolDescriptions[name],
      input_schema: z.toJSONSchema(sandboxToolInputs[name]) as object,
    })),
  });
  let text = "";
  let call: LanguageModelV4ToolCall | undefined;
  for await (const part of stream) {
    if (part.type === "error") throw new Error(`the stream failed: ${JSON.stringify(part.error)}`);
    if (part.type === "text-delta") text += part.delta;
    if (part.type === "tool-call") call ??= part;
  }
  return { text, call };
}

/** The model chose the command, so it runs with no network and sees only /usr and the folder, both read-only. */
async function runTool(name: string, input: unknown, folder: string): Promise<string> {
  const command = sandboxToolInputs.bash.safeParse(input).data?.command;
  if (name !== "bash" || !command) return "Only bash works here.";
  const source = { program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" };
  const confinement = [
    ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/usr", "/usr"],
    ["--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"],
    ["--ro-bind", folder, "/workspace", "--chdir", "/workspace"],
  ].flat();
  const bwrap = await installProgram(source, process.env, console.error);
  const { stdout, stderr } = spawnSync(bwrap, [...confinement, "bash", "-c", command], {
    env: { PATH: "/usr/bin" },
    encoding: "utf8",
    timeout: 5000,
  });
  return stdout + stderr;
}
