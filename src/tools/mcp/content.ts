import { z } from "zod";
import { errorResult, type ResultBlock, type ToolResult, withNotes } from "../../protocol/content.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { blockOf } from "../media.ts";

const optional = z.string().optional().catch(undefined);
const bytes = z.string().transform((data) => Buffer.from(data, "base64"));
const file = { uri: z.string(), mimeType: optional };

const item = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.enum(["image", "audio"]), data: bytes, mimeType: optional }),
  z.object({ type: z.literal("resource_link"), ...file, name: optional, description: optional }),
  z.object({
    type: z.literal("resource"),
    resource: z.union([z.object({ ...file, text: z.string() }), z.object({ ...file, blob: bytes })]),
  }),
]);

const text = (words: string): ResultBlock => ({ type: "text", text: words });

/** What a server has answered to a call, as the model is to see it. */
export function resultOf({ resultType = "complete", content, structuredContent, isError }: JsonObject): ToolResult {
  if (resultType !== "complete")
    return errorResult(
      "The call did not finish: the server wants further input or a task, which Drover does not support.",
    );
  const items: unknown[] = Array.isArray(content) ? content : [];
  const parsed = items.slice(0, limits.blocksMax / 2 - 1).map((each) => item.safeParse(each).data);
  const blocks = parsed.flatMap(blocksOf);
  // A server that sends text as well is meant to say the same in it.
  if (structuredContent !== undefined && !parsed.some((each) => each?.type === "text"))
    blocks.push(jsonOf(structuredContent));
  return withNotes(
    { content: blocks.length > 0 ? blocks : [text("(no output)")], is_error: isError === true },
    items.length > parsed.length ? [`${items.length - parsed.length} more blocks are left out.`] : [],
  );
}

function blocksOf(given: z.infer<typeof item> | undefined): ResultBlock[] {
  switch (given?.type) {
    case "text":
      return [text(given.text)];
    case "image":
    case "audio":
      return [blockOf(given.data, given.mimeType)];
    case "resource_link":
      return [
        text(`[Resource: ${[given.uri, given.name, given.mimeType, given.description].filter(Boolean).join(", ")}]`),
      ];
    case "resource": {
      const { resource } = given;
      const body = "text" in resource ? text(resource.text) : blockOf(resource.blob, resource.mimeType);
      return [text(`[Resource: ${resource.uri}]\n`), body];
    }
    case undefined:
      return [text("[A block is left out, as it is of no known kind.]")];
  }
}

function jsonOf(value: unknown): ResultBlock {
  try {
    return text(JSON.stringify(value));
  } catch {
    return text("[The structured result is left out, as it is nested too deeply.]");
  }
}
