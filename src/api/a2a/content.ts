import { isUtf8 } from "node:buffer";
import type { SentPart } from "../../protocol/a2a/requests.ts";
import { imageMediaTypes, type MessageBlock } from "../../protocol/content.ts";
import { invalid } from "../../protocol/errors.ts";
import { isBlank, type TextGate } from "../../protocol/text.ts";
import { withContent } from "../files/inline.ts";
import { A2aError } from "./errors.ts";

const pdf = "application/pdf";

/** What a card says that its agent takes. */
export const inputModes = ["text/plain", "text/*", "application/json", pdf, ...imageMediaTypes];

const isText = (type: string) => type.startsWith("text/") || type === "application/json" || type.endsWith("+json");

/** A caller's parts as the blocks of a message. */
export async function contentOf(parts: readonly SentPart[], gate: TextGate): Promise<MessageBlock[]> {
  const blocks: MessageBlock[] = [];
  for (const [index, part] of parts.entries()) blocks.push(await blockOf(part, `message.parts[${index}]`, gate));
  if (blocks.every((block) => block.type === "text" && isBlank(block.text)))
    throw invalid("message.parts: must not be empty");
  return blocks;
}

async function blockOf(part: SentPart, field: string, gate: TextGate): Promise<MessageBlock> {
  const { text, data, raw, url, filename: title } = part;
  const type = part.mediaType?.split(";")[0]?.trim().toLowerCase() ?? "text/plain";
  const isImage = imageMediaTypes.some((each) => each === type);
  const unsupported = (why: string) => new A2aError("CONTENT_TYPE_NOT_SUPPORTED", `${field}: ${why}`);
  if (!isText(type) && !isImage && type !== pdf)
    throw unsupported(`${type} is not among this agent's input modes: ${inputModes.join(", ")}.`);

  if (url !== undefined) {
    // The model's provider fetches it. Drover does not.
    if (isText(type)) throw unsupported("only an image or a PDF can be sent by its URL. Send other files in raw.");
    const source = { type: "url", url } as const;
    return isImage ? { type: "image", source } : { type: "document", source, title };
  }
  if (raw === undefined) return { type: "text", text: text ?? JSON.stringify(data) };
  const bytes = Buffer.from(raw, "base64");
  if (isText(type) && !isUtf8(bytes)) throw unsupported("is not UTF-8 text.");
  const block = await withContent(isImage ? { type: "image" } : { type: "document", title }, bytes, gate);
  if (typeof block === "string") throw unsupported(block);
  return block;
}
