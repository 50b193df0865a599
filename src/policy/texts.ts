import type { ResultBlock } from "../protocol/content.ts";
import type { Subjects } from "../protocol/interception.ts";
import type { Prompt, PromptMessage, PromptPart } from "../protocol/prompt.ts";
import type { ReplyPart } from "../protocol/reply.ts";
import type { ToolDefinition } from "../protocol/tools.ts";
import { memoised } from "../session/context/size.ts";

/** Changes all the text in a subject, and nothing else. What does not change is the same object as before. */

export type Edit = (text: string) => string;

function mapped<T>(items: readonly T[], change: (item: T) => T): T[] {
  const changed = items.map((item) => change(item));
  return changed.every((item, index) => item === items[index]) ? (items as T[]) : changed;
}

function patched<T extends object>(whole: T, fields: Partial<T>): T {
  const changes = Object.entries(fields).filter(([key, value]) => whole[key as keyof T] !== value);
  return changes.length === 0 ? whole : { ...whole, ...Object.fromEntries(changes) };
}

function editJson<T>(value: T, edit: Edit, editKey: Edit = edit): T {
  if (typeof value === "string") return edit(value) as T;
  if (Array.isArray(value)) return mapped(value, (item: unknown) => editJson(item, edit, editKey)) as T;
  if (typeof value !== "object" || value === null) return value;
  const before = Object.entries(value);
  const after = mapped(before, (entry) => {
    const [key, item] = [editKey(entry[0]), editJson<unknown>(entry[1], edit, editKey)];
    return key === entry[0] && item === entry[1] ? entry : ([key, item] as typeof entry);
  });
  return after === before ? value : (Object.fromEntries(after) as T);
}

export function editBlocks<Block extends ResultBlock>(blocks: readonly Block[], edit: Edit): Block[] {
  return mapped(blocks, (block) => editBlock(block, edit) as Block);
}

function editBlock(block: ResultBlock, edit: Edit): ResultBlock {
  switch (block.type) {
    case "text":
      return patched(block, { text: edit(block.text) });
    case "image":
      return block;
    case "document": {
      const { source, title, context } = block;
      return patched(block, {
        source: source.type === "text" ? patched(source, { data: edit(source.data) }) : source,
        title: title && edit(title),
        context: context && edit(context),
      });
    }
    case "search_result":
      return patched(block, {
        source: edit(block.source),
        title: edit(block.title),
        content: editBlocks(block.content, edit),
      });
  }
}

/**
 * Edits prompts, and remembers each message, so that a step scans only what is new. Reasoning is left alone: its
 * provider wrote it, and may have signed it.
 */
export function promptEditor(edit: Edit): (prompt: Prompt) => Prompt {
  // Messages that follow each other are joined anew for each prompt, but from the same parts.
  const part = memoised((given: PromptPart) =>
    given.type === "text" ? patched(given, { text: edit(given.text) }) : given,
  );
  const replyPart = (given: ReplyPart): ReplyPart => {
    if (given.type === "tool_call") return patched(given, { input: editJson(given.input, edit) });
    return given.type === "text" ? patched(given, { text: edit(given.text) }) : given;
  };
  const message = memoised((given: PromptMessage): PromptMessage => {
    if (given.role === "user") return patched(given, { parts: mapped(given.parts, part) });
    if (given.role === "assistant") return patched(given, { parts: mapped(given.parts, replyPart) });
    const results = mapped(given.results, (result) => patched(result, { parts: mapped(result.parts, part) }));
    return patched(given, { results });
  });
  const tool = memoised((given: ToolDefinition) =>
    patched(given, {
      description: edit(given.description),
      input_schema: editJson(given.input_schema, edit, (key) => key),
    }),
  );
  let system = { given: "", edited: "" };

  return (prompt) => {
    if (prompt.system !== system.given) system = { given: prompt.system, edited: edit(prompt.system) };
    return patched(prompt, {
      system: system.edited,
      tools: mapped(prompt.tools, tool),
      messages: mapped(prompt.messages, message),
    });
  };
}

/** `inArguments` is given a call's arguments as the model wrote them: JSON, or something that is meant to be. */
export function editReply(
  reply: Subjects["after_model"],
  inText: Edit,
  inArguments: Edit = (written) => written,
): Subjects["after_model"] {
  const parts = mapped(reply.parts, (part) => {
    if (part.type === "tool_call") return patched(part, { arguments: inArguments(part.arguments) });
    return part.type === "text" ? patched(part, { text: inText(part.text) }) : part;
  });
  return patched(reply, { parts });
}
