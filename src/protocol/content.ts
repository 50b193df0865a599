import { z } from "zod";
import { limits } from "./limits.ts";

export const textBlock = z.strictObject({ type: z.literal("text"), text: z.string() });

export const imageMediaTypes = ["image/png", "image/jpeg", "image/gif", "image/webp"] as const;

function base64Source<const MediaType extends string>(mediaTypes: readonly MediaType[]) {
  return z.strictObject({ type: z.literal("base64"), media_type: z.enum(mediaTypes), data: z.base64().min(1) });
}

/** The provider fetches the address, not Drover. */
const urlSource = z.strictObject({ type: z.literal("url"), url: z.url({ protocol: /^https?$/ }) });

const imageBlock = z.strictObject({
  type: z.literal("image"),
  source: z.discriminatedUnion("type", [base64Source(imageMediaTypes), urlSource]),
});

const documentBlock = z.strictObject({
  type: z.literal("document"),
  source: z.discriminatedUnion("type", [
    base64Source(["application/pdf"]),
    z.strictObject({ type: z.literal("text"), media_type: z.literal("text/plain"), data: z.string() }),
    urlSource,
  ]),
  title: z.string().nullish(),
  context: z.string().nullish(),
});

const searchResultBlock = z.strictObject({
  type: z.literal("search_result"),
  source: z.string(),
  title: z.string(),
  content: z.array(textBlock).max(limits.blocksMax),
  citations: z.strictObject({ enabled: z.boolean() }),
});

export const messageBlock = z.discriminatedUnion("type", [textBlock, imageBlock, documentBlock]);
export const resultBlock = z.discriminatedUnion("type", [textBlock, imageBlock, documentBlock, searchResultBlock]);

/** A client may also name a file, whose content takes the place of its id before the block is stored. */
const fileSource = z.strictObject({ type: z.literal("file"), file_id: z.string() });
const sentImage = imageBlock.extend({
  source: z.discriminatedUnion("type", [...imageBlock.shape.source.options, fileSource]),
});
const sentDocument = documentBlock.extend({
  source: z.discriminatedUnion("type", [...documentBlock.shape.source.options, fileSource]),
});

export const sentMessageBlock = z.discriminatedUnion("type", [textBlock, sentImage, sentDocument]);
export const sentResultBlock = z.discriminatedUnion("type", [...sentMessageBlock.options, searchResultBlock]);

export type SentMessageBlock = z.infer<typeof sentMessageBlock>;
export type TextBlock = z.infer<typeof textBlock>;
export type MessageBlock = z.infer<typeof messageBlock>;
export type ResultBlock = z.infer<typeof resultBlock>;

export interface ToolResult {
  readonly content: ResultBlock[];
  readonly is_error: boolean;
}

export function textResult(text: string): ToolResult {
  return { content: [{ type: "text", text }], is_error: false };
}

export function errorResult(text: string): ToolResult {
  return { content: [{ type: "text", text }], is_error: true };
}

/** Content for a place that shows only text. */
export function plainText(blocks: readonly ResultBlock[]): string {
  return blocks.map((block) => (block.type === "text" ? block.text : `[${block.type}]`)).join("\n");
}

/** Adds Drover's own remarks to a tool's result. */
export function withNotes<Result extends ToolResult>(result: Result, notes: readonly string[]): Result {
  if (notes.length === 0) return result;
  return { ...result, content: [...result.content, { type: "text", text: `\n[${notes.join("\n")}]` }] };
}
