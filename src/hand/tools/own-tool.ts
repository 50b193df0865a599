import { once } from "node:events";
import { z } from "zod";
import { resultBlock, type ToolResult, textResult } from "../../protocol/content.ts";
import { describeProblem } from "../../protocol/errors.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { HandTool } from "../modules.ts";
import { Capture } from "./capture.ts";
import { type CallContext, deadlineOf, runScript, ToolError } from "./script.ts";

const blocks = z.array(resultBlock).max(limits.blocksMax);

/** Runs a tool from an operator's module, with the deadline and the caps of any other. */
export async function runOwnTool(context: CallContext, tool: HandTool, input: unknown): Promise<ToolResult> {
  const { error } = z.fromJSONSchema(tool.input_schema).safeParse(input);
  if (error) throw new ToolError(`The call was not run: ${describeProblem(error, "input")}.`);
  using deadline = deadlineOf({ ...context, overQuota: undefined }, limits.commandMs);
  const { signal } = deadline;
  const run = async (script: string, bytes?: Uint8Array) => {
    const { end, stdout, stderr } = await runScript({ ...context, signal }, script, {
      input: bytes,
      timeoutMs: limits.commandMs,
    });
    return { status: typeof end === "number" ? end : null, stdout: stdout.text(), stderr: stderr.text() };
  };
  // A tool that ignores its signal is left behind.
  const stopped = once(signal, "abort").then(() => {
    throw new ToolError("The call was stopped before it finished, and may yet take effect.");
  });
  signal.throwIfAborted();
  const output: unknown = await Promise.race([
    stopped,
    (async () => tool.execute(input as never, { sandbox: context.sandbox, signal, run }))(),
  ]);

  if (typeof output === "string") {
    const capture = new Capture(limits.outputBytesMax);
    capture.write(Buffer.from(output));
    return textResult(capture.text() || "(no output)");
  }
  const content = blocks.safeParse(output);
  if (content.error) throw new ToolError(`The tool ran, and ${describeProblem(content.error, "its result")}.`);
  if (jsonBytesOf(content.data) > limits.bodyBytesMax)
    throw new ToolError("The tool ran, and its result is too large.");
  return { content: content.data, is_error: false };
}
