import type { ReplyPart, ToolCall } from "../protocol/entries.ts";
import { describeProblem, messageOf } from "../protocol/errors.ts";
import { replyEventIds } from "../protocol/ids.ts";
import { isJsonObject, type JsonObject, parseBoundedJson } from "../protocol/json.ts";
import type { ModelOutcome, RawCall } from "../protocol/prompt.ts";
import { clip, isBlank } from "../protocol/text.ts";
import { isSandboxTool, isServerTool } from "../protocol/tools.ts";
import { builtInInputs, type OfferedTool } from "../session/toolset.ts";

type Verdict = Pick<ToolCall, "input" | "runner" | "permission" | "refusal">;

/** The gateway's first half: gives each call of a reply our own id and a verdict. A denied call is never run. */
export function reviewReply(
  entryId: string,
  reply: ModelOutcome & { ok: true },
  tools: readonly OfferedTool[],
): ReplyPart[] {
  const ids = replyEventIds(entryId);
  let calls = 0;
  return reply.parts.map((part, index) => {
    if (part.type !== "tool_call") return part;
    // Arguments that were cut can still parse, as "" does.
    const isCut = reply.ending === "cut" && index === reply.parts.length - 1;
    const verdict = isCut
      ? refuse({}, "the reply ran out of tokens before the call was complete")
      : review(part, tools);
    return { type: "tool_call", id: ids.call(calls++), name: clip(part.name, 128), ...verdict, opaque: part.opaque };
  });
}

function review(call: RawCall, tools: readonly OfferedTool[]): Verdict {
  let input: unknown;
  try {
    input = isBlank(call.arguments) ? {} : parseBoundedJson(call.arguments);
  } catch (error) {
    return refuse({}, `its arguments are not valid JSON (${messageOf(error)})`);
  }
  if (!isJsonObject(input)) return refuse({}, "its arguments are not a JSON object");

  const tool = tools.find(({ name }) => name === call.name);
  if (!tool)
    return refuse(input, `there is no such tool. The tools are: ${tools.map(({ name }) => name).join(", ") || "none"}`);
  if (tool.runner === "drover" && (isSandboxTool(tool.name) || isServerTool(tool.name))) {
    const { error } = builtInInputs[tool.name].safeParse(input);
    if (error) return refuse(input, describeProblem(error, "input"));
  }
  return { input, runner: tool.runner, permission: tool.policy === "always_ask" ? "ask" : "allow" };
}

/** Drover answers a refused call itself, even one to a custom tool, so that no client acts on it. */
function refuse(input: JsonObject, reason: string): Verdict {
  return { input, runner: "drover", permission: "deny", refusal: `The call was not run: ${reason}.` };
}
