// The baseline, as its own process: fetch, spawn bash, repeat. No log, no sandbox and no API.
import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

export interface Job {
  readonly url: string;
  readonly model: string;
  readonly sessions: number;
}

interface Frame {
  content_block?: { type: string; id: string; name: string };
  delta?: { partial_json?: string };
}

const tools = [{ name: "bash", input_schema: { type: "object", properties: { command: { type: "string" } } } }];

async function session({ url, model }: Job): Promise<void> {
  let cwd: string | undefined;
  const messages: object[] = [{ role: "user", content: "go" }];
  while (true) {
    const body = JSON.stringify({ model, max_tokens: 1024, stream: true, tools, messages });
    const response = await fetch(`${url}/v1/messages`, { method: "POST", body });
    const [, start, delta] = (await response.text())
      .trim()
      .split("\n\n")
      .map((line) => JSON.parse(line.slice(line.indexOf("{"))) as Frame);
    const call = start?.content_block;
    if (call?.type !== "tool_use") return;
    const input = JSON.parse(delta?.delta?.partial_json ?? "") as { command: string };
    cwd ??= mkdtempSync(join(process.cwd(), "plain-"));
    const { stdout } = await promisify(execFile)("bash", ["--norc", "-c", input.command], { cwd });
    messages.push(
      { role: "assistant", content: [{ ...call, input }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: stdout }] },
    );
  }
}

process.on("message", (job: Job) => {
  void Promise.all(Array.from({ length: job.sessions }, () => session(job))).then(() => process.send?.("done"));
});
process.send?.("ready");
