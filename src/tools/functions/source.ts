import { once } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { errorResult, type ToolResult, textResult } from "../../protocol/content.ts";
import type { Fact } from "../../protocol/entries.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { FunctionTool } from "../../protocol/functions.ts";
import { limits } from "../../protocol/limits.ts";
import type { Settings } from "../../protocol/settings.ts";
import { clip } from "../../protocol/text.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { blockOf } from "../media.ts";
import { infoOf } from "../parts.ts";
import { remoteSource, unknownOutcome } from "../remote.ts";
import type { StartedCall, ToolSource } from "../source.ts";
import { type Functions, isStandard } from "./functions.ts";

/** The agent's `function_tools`. A function dies with the server and leaves no journal, just as a request does. */
export function functionTools(functions: Functions): ToolSource {
  return remoteSource(async (started) => {
    const tool = functions.find(started.call.name);
    if (!tool) return errorResult("The call was not run: this server has no such function.");
    const failed = (error: unknown) => errorResult(clip(messageOf(error) || "It failed.", limits.errorCharsMax));
    // A function that ignores its signal is left behind.
    const cutOff = once(started.signal, "abort").then(() => unknownOutcome("it was cut off"));
    return Promise.race([call(tool, started).catch(failed), cutOff]);
  });
}

/** What a session is to log so that its tools are this program's, which may not be the one that last ran it. */
export function redefinitions(functions: Functions, { agent, function_tools: logged }: Settings): Fact[] {
  const agents = agentsOf(agent);
  const named = new Set(agents.flatMap(({ drover }) => drover.function_tools ?? []).map(({ name }) => name));
  const tools = functions.definedFor(agents);
  if (named.size === 0 || isDeepStrictEqual(tools, logged)) return [];
  const missing = [...named].filter((name) => !functions.find(name));
  const warnings = missing.map((name): Fact => {
    const message = `This server has no function named ${name}, so the session goes on without it.`;
    return { type: "session.warned", warning: { type: "unknown_error", message, cause: "function_missing" } };
  });
  return [{ type: "tools.defined", tools }, ...warnings];
}

async function call(tool: FunctionTool, started: StartedCall): Promise<ToolResult> {
  const { call, signal } = started;
  const given = structuredClone(call.input);
  // The gateway has held it to the JSON Schema, in which a refinement or a default has no effect.
  const { value, issues } = isStandard(tool.input) ? await tool.input["~standard"].validate(given) : { value: given };
  const [issue] = issues ?? [];
  if (issue) {
    const path = issue.path?.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
    throw new Error(`The call was not run: ${path || "input"}: ${issue.message}.`);
  }
  signal.throwIfAborted();
  const returned: unknown = await tool.run(value, { id: call.id, session: infoOf(started), signal });
  return resultOf(returned).catch((error: unknown) =>
    errorResult(`The call ran, but its result is lost: ${messageOf(error)}.`),
  );
}

async function resultOf(returned: unknown): Promise<ToolResult> {
  const content = returned instanceof Blob || typeof returned === "string" ? returned : JSON.stringify(returned);
  if (content === undefined) return textResult("Done.");
  if ((typeof content === "string" ? Buffer.byteLength(content) : content.size) > limits.functionResultBytesMax)
    throw new Error(`it has over ${limits.functionResultBytesMax} bytes`);
  if (typeof content === "string") return textResult(content);
  return { content: [blockOf(Buffer.from(await content.arrayBuffer()), content.type)], is_error: false };
}
