import { isUtf8 } from "node:buffer";
import { imageMediaTypes, type MessageBlock, type SentMessageBlock } from "../../protocol/content.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import type { Input, SentInput } from "../../protocol/inputs.ts";
import { limits } from "../../protocol/limits.ts";
import { isBlank, type TextGate } from "../../protocol/text.ts";
import { readContent } from "../../store/files.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Reader } from "../../store/store.ts";
import { requireAttachableFile } from "../identity/attaching.ts";
import { requireDownloadable } from "./lookup.ts";
import { definedOutcome } from "./rubric.ts";

type MediaBlock = { type: "image" } | Omit<Extract<SentMessageBlock, { type: "document" }>, "source">;

/**
 * Puts the content of each file that the events name in place of its id. The log then needs nothing outside itself, so
 * no turn, replay or fork can miss a file that has been deleted or has expired.
 */
export async function inlineFiles(
  reader: Reader,
  caller: Caller & { gate: TextGate },
  endUser: string | null,
  events: readonly SentInput[],
  field: string,
): Promise<Input[]> {
  const { tenant, gate } = caller;
  const inputs: Input[] = [];
  let bytes = 0;
  for (const [at, event] of events.entries()) {
    if (event.type === "user.define_outcome") {
      inputs.push(await definedOutcome(reader, caller, endUser, event, `${field}[${at}]`));
      continue;
    }
    const content = "content" in event ? [...(event.content ?? [])] : [];
    const from_files: Record<number, string> = {};
    for (const [index, block] of content.entries()) {
      if ((block.type !== "image" && block.type !== "document") || block.source.type !== "file") continue;
      await requireAttachableFile(reader, caller, endUser, block.source.file_id);
      const file = await requireDownloadable(reader, tenant, block.source.file_id);
      const { id, filename, size_bytes } = file.metadata;
      const named = `${field}[${at}].content[${index}]: ${JSON.stringify(filename)}`;
      bytes += size_bytes;
      if (bytes > limits.inlinedBytesMax)
        throw new ApiError(413, `${named} takes this request's files past ${limits.inlinedBytesMax} bytes. ${mountIt}`);
      const inlined = await withContent(block, await readContent(reader, file), gate);
      if (typeof inlined === "string") throw invalid(`${named} ${inlined}`);
      content[index] = inlined;
      from_files[index] = id;
    }
    // No block names a file any more.
    inputs.push((Object.keys(from_files).length > 0 ? { ...event, content, from_files } : event) as Input);
  }
  return inputs;
}

const mountIt = "Add it to the session's resources instead.";

/** The block, or else what is wrong. The bytes decide, as an upload's name and stated type are often wrong. */
export async function withContent(block: MediaBlock, content: Buffer, gate: TextGate): Promise<MessageBlock | string> {
  if (block.type === "image") {
    const media_type = await imageTypeOf(content);
    if (!media_type) return "is not a PNG, JPEG, GIF or WebP image.";
    return { ...block, source: { type: "base64", media_type, data: content.toString("base64") } };
  }
  if (content.toString("latin1", 0, 5) === "%PDF-")
    return { ...block, source: { type: "base64", media_type: "application/pdf", data: content.toString("base64") } };
  if (!isUtf8(content) || content.includes(0)) return `is neither a PDF nor UTF-8 text. ${mountIt}`;
  const data = gate.clean(new TextDecoder().decode(content));
  return isBlank(data) ? "is empty." : { ...block, source: { type: "text", media_type: "text/plain", data } };
}

async function imageTypeOf(content: Buffer) {
  const { imageSize } = await import("image-size");
  const found = await Promise.try(imageSize, content).catch(() => undefined);
  return imageMediaTypes.find((type) => type === `image/${found?.type?.replace("jpg", "jpeg")}`);
}
