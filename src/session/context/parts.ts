import type { ResultBlock } from "../../protocol/content.ts";
import type { PromptPart } from "../../protocol/prompt.ts";
import { isBlank } from "../../protocol/text.ts";

export function textPart(text: string): PromptPart {
  return { type: "text", text };
}

/** The API's blocks as plain text and media, with nothing blank. */
export function partsOf(blocks: readonly ResultBlock[]): PromptPart[] {
  return blocks.flatMap(partsOfBlock).filter((part) => part.type !== "text" || !isBlank(part.text));
}

function partsOfBlock(block: ResultBlock): PromptPart[] {
  if (block.type === "text") return [textPart(block.text)];
  if (block.type === "search_result") {
    return [textPart([`${block.title} (${block.source})`, ...block.content.map((line) => line.text)].join("\n"))];
  }
  const heading = block.type === "document" ? [textPart([block.title, block.context].filter(Boolean).join("\n"))] : [];
  const { source } = block;
  if (source.type === "text") return [...heading, textPart(source.data)];
  const media: PromptPart =
    source.type === "url"
      ? {
          type: "media",
          media_type: block.type === "image" ? "image/*" : "application/pdf",
          source: { url: source.url },
        }
      : { type: "media", media_type: source.media_type, source: { data: source.data } };
  return [...heading, media];
}

export function textOf(parts: readonly PromptPart[]): string {
  return parts.map((part) => (part.type === "text" ? part.text : `[${part.media_type}]`)).join("\n");
}
