import { type MessageBlock, plainText, type ToolResult } from "../../protocol/content.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import type { Runner, ToolCall } from "../../protocol/reply.ts";

/** What a plan is given for a message and for a result. A change here needs a new `planLanguage`. */

export interface RunInput {
  readonly text: string;
  /** The text parsed, if it is a JSON object or array. */
  readonly data: unknown;
  readonly attachments: readonly MessageBlock[];
}

export function inputOf(content: readonly MessageBlock[]): RunInput {
  const text = plainText(content.filter((block) => block.type === "text"));
  return { text, data: structureIn(text) ?? null, attachments: content.filter((block) => block.type !== "text") };
}

const speaksJson = new Set<Runner>(["client", "function", "http", "mcp", "stdio", "a2a"]);

/** Drover's own tools always give text, so that the type of a result never depends on what a file or a page holds. */
export function valueOf({ name, runner, input }: ToolCall, { content }: ToolResult): unknown {
  const text = plainText(content);
  if (name === "plan.sleep") return null;
  // An answer has passed the same bounds as a call's input, which it was.
  if (runner === "threads" && (input.schema || name === "earlier_result")) return JSON.parse(text);
  return (speaksJson.has(runner) && name !== "ask_user" && structureIn(text)) || text;
}

export function structureIn(text: string): unknown {
  // This takes off a byte order mark too.
  const trimmed = text.trim();
  if (!/^[[{]/.test(trimmed)) return undefined;
  try {
    return parseBoundedJson(trimmed);
  } catch {
    return undefined;
  }
}
