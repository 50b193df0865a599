import type { ResultBlock } from "../../protocol/content.ts";
import { type Entry, type FactOf, isReply } from "../../protocol/entries.ts";
import { answeredId, requestContent } from "../../protocol/inputs.ts";
import type { PromptPart } from "../../protocol/prompt.ts";
import type { ReplyPart } from "../../protocol/reply.ts";
import { primaryName } from "../../protocol/threads.ts";
import { isMaskable } from "./history.ts";
import { partsOf, textOf } from "./parts.ts";

/** The log as text and files, for paging back in. Everything is named by its position in the log. */

export interface Page {
  readonly path: string;
  readonly encoding: "utf8" | "base64";
  readonly content: string;
}

export const resultPage = (seq: number) => `results/${seq}.txt`;
export const mediaPage = (seq: number, index: number, mediaType: string) =>
  `media/${seq}-${index}.${mediaType.split("/")[1]}`;
export const transcriptPage = (firstSeq: number) => `transcript/${`${firstSeq}`.padStart(8, "0")}.md`;

function contentOf({
  fact,
}: Entry): { speaker: string; blocks: readonly ResultBlock[]; isResult: boolean } | undefined {
  switch (fact.type) {
    case "user.message":
    case "user.define_outcome":
      return { speaker: "user", blocks: requestContent(fact), isResult: false };
    case "system.message":
      return { speaker: "system", blocks: fact.content, isResult: false };
    case "user.custom_tool_result":
    case "user.tool_result":
      return { speaker: `result of ${answeredId(fact)}`, blocks: fact.content ?? [], isResult: true };
    case "tool.finished":
      return { speaker: `result of ${fact.call_id}`, blocks: fact.result.content, isResult: true };
    default:
      return undefined;
  }
}

export function replyText(parts: readonly ReplyPart[]): string {
  const line = (part: ReplyPart) =>
    part.type === "tool_call" ? `call ${part.id}: ${part.name} ${JSON.stringify(part.input)}` : part.text;
  return parts
    .filter((part) => part.type !== "reasoning")
    .map(line)
    .join("\n");
}

/** An entry as the transcript shows it, or "" for one that is no part of the conversation. */
export function transcriptOf(entry: Entry, aside = ""): string {
  const { seq, fact } = entry;
  if (isReply(fact)) return `## ${seq}: assistant${aside}\n${replyText(fact.parts)}\n\n`;
  const content = contentOf(entry);
  if (!content) return "";
  const line = (part: PromptPart, index: number) =>
    part.type === "text"
      ? part.text
      : `[${"url" in part.source ? part.source.url : mediaPage(seq, index, part.media_type)}]`;
  return `## ${seq}: ${content.speaker}${aside}\n${partsOf(content.blocks).map(line).join("\n")}\n\n`;
}

/** Mail as the transcript shows it, at the position where it was read. */
export function mailTranscript(seq: number, { kind, from, text }: FactOf<"thread.mailed">, aside = ""): string {
  const sender = kind === "notice" ? "the runtime" : (from.agent_name ?? primaryName);
  return `## ${seq}: ${kind} from ${sender}${aside}\n${text}\n\n`;
}

/** The files that a prompt may point to in place of an entry's content. */
export function pagesOf(entry: Entry): Page[] {
  const content = contentOf(entry);
  if (!content) return [];
  const parts = partsOf(content.blocks);
  const media = parts.flatMap((part, index): Page[] =>
    part.type === "media" && "data" in part.source
      ? [{ path: mediaPage(entry.seq, index, part.media_type), encoding: "base64", content: part.source.data }]
      : [],
  );
  if (!content.isResult || !isMaskable({ content: [...content.blocks] })) return media;
  const text = media.length > 0 ? transcriptOf(entry) : textOf(parts);
  return [{ path: resultPage(entry.seq), encoding: "utf8", content: text }, ...media];
}
