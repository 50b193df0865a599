import { errorResult, type ResultBlock } from "../protocol/content.ts";
import type { ReplyPart } from "../protocol/entries.ts";
import type { Prompt, PromptMessage, PromptPart } from "../protocol/prompt.ts";
import { isBlank } from "../protocol/text.ts";
import type { HistoryItem, Round, SessionState } from "./state.ts";
import { toolsOf } from "./toolset.ts";

/**
 * The model's view of a session, for one endpoint. Whatever the log holds, each call has one adjacent result, no part
 * is empty, and names are legal. Repairs happen here and not in the log, so that a fix also heals old sessions.
 */
export function renderPrompt(state: SessionState, endpoint: string): Prompt {
  const { agent } = state.settings;
  const messages: PromptMessage[] = [];
  for (const item of state.history) {
    const keepMedia = item.seq > state.droppedThrough.media;
    if (item.type === "round") {
      const keepReasoning = item.endpoint === endpoint && item.seq > state.droppedThrough.reasoning;
      messages.push(...renderRound(item, { keepMedia, keepReasoning }));
      continue;
    }
    // Some chat templates insist that roles alternate, so messages that follow each other are joined.
    const previous = messages.at(-1);
    const earlier = previous?.role === "user" ? previous.parts : [];
    if (previous?.role === "user") messages.pop();
    messages.push({ role: "user", parts: [...earlier, ...renderBlocks(item.content, keepMedia)] });
  }
  const system = [agent.system ?? "", ...state.systemNotes].filter((text) => !isBlank(text)).join("\n\n");
  return { system, tools: toolsOf(agent.tools), messages };
}

/** Whether the next prompt would hold anything of this kind. */
export function holds({ history, droppedThrough }: SessionState, kind: "media" | "reasoning"): boolean {
  const has = (item: HistoryItem) =>
    kind === "reasoning"
      ? item.type === "round" && item.parts.some((part) => part.type === "reasoning" || part.opaque)
      : renderBlocks(blocksOf(item), true).some((part) => part.type === "media");
  return history.some((item) => item.seq > droppedThrough[kind] && has(item));
}

function blocksOf(item: HistoryItem): readonly ResultBlock[] {
  return item.type === "message" ? item.content : Object.values(item.results).flatMap((result) => result.content);
}

function renderRound(round: Round, keep: { keepMedia: boolean; keepReasoning: boolean }): PromptMessage[] {
  const parts = round.parts.flatMap((part): ReplyPart[] => {
    const kept = keep.keepReasoning ? part : { ...part, opaque: undefined };
    if (kept.type === "tool_call") return [kept.refusal ? { ...kept, name: legalName(kept.name) } : kept];
    return (kept.type === "text" ? isBlank(kept.text) : !keep.keepReasoning) ? [] : [kept];
  });
  if (parts.every((part) => part.type === "reasoning")) return [];
  const results = parts
    .filter((part) => part.type === "tool_call")
    .map(({ id, name }) => {
      const { content, is_error } = round.results[id] ?? errorResult("This call was closed without a result.");
      return { callId: id, name, parts: renderBlocks(content, keep.keepMedia), isError: is_error };
    });
  const reply: PromptMessage = { role: "assistant", parts };
  return results.length > 0 ? [reply, { role: "tool", results }] : [reply];
}

/** A model can invent a name that its own provider would refuse to take back. */
function legalName(name: string): string {
  return name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
}

function renderBlocks(blocks: readonly ResultBlock[], keepMedia: boolean): PromptPart[] {
  const parts = blocks
    .flatMap(renderBlock)
    .filter((part) => part.type !== "text" || !isBlank(part.text))
    .map((part) =>
      part.type === "media" && !keepMedia ? text("[An attachment that the model's provider rejected.]") : part,
    );
  return parts.length > 0 ? parts : [text("(empty)")];
}

function renderBlock(block: ResultBlock): PromptPart[] {
  if (block.type === "text") return [text(block.text)];
  if (block.type === "search_result") {
    return [text([`${block.title} (${block.source})`, ...block.content.map((line) => line.text)].join("\n"))];
  }
  const heading = block.type === "document" ? [text([block.title, block.context].filter(Boolean).join("\n"))] : [];
  const { source } = block;
  if (source.type === "text") return [...heading, text(source.data)];
  const media: PromptPart =
    source.type === "url"
      ? {
          type: "media",
          mediaType: block.type === "image" ? "image/*" : "application/pdf",
          source: { url: source.url },
        }
      : { type: "media", mediaType: source.media_type, source: { data: source.data } };
  return [...heading, media];
}

function text(value: string): PromptPart {
  return { type: "text", text: value };
}
