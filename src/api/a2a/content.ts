import { isUtf8 } from "node:buffer";
import type { SentPart } from "../../protocol/a2a/requests.ts";
import type { Agent } from "../../protocol/agent.ts";
import { imageMediaTypes, type MessageBlock } from "../../protocol/content.ts";
import { invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { isBlank } from "../../protocol/text.ts";
import { readsFiles } from "../../session/tools/declared.ts";
import { withContent } from "../files/inline.ts";
import type { Uploads } from "../invocations/uploads.ts";
import type { AgentCall } from "./call.ts";
import { A2aError } from "./errors.ts";

const pdf = "application/pdf";

/** What its model can be shown. An agent that can open files takes any other too. */
export function inputModesOf(agent: Agent): string[] {
  return ["text/plain", "application/json", pdf, ...imageMediaTypes, readsFiles({ agent }) ? "*/*" : "text/*"];
}

const isText = (type: string) => type.startsWith("text/") || type === "application/json" || type.endsWith("+json");

/** A caller's parts as the blocks of a message. What is for the sandbox goes to `uploads`, and a block says where. */
export async function contentOf(
  call: AgentCall,
  parts: readonly SentPart[],
  uploads: Uploads,
): Promise<MessageBlock[]> {
  if (parts.filter(({ raw }) => raw !== undefined).length > limits.filesPerSessionMax)
    throw invalid(`message.parts: holds over ${limits.filesPerSessionMax} files`);
  const blocks: MessageBlock[] = [];
  for (const [index, part] of parts.entries())
    blocks.push(await blockOf(call, part, `message.parts[${index}]`, uploads));
  if (blocks.every((block) => block.type === "text" && isBlank(block.text)))
    throw invalid("message.parts: must not be empty");
  return blocks;
}

async function blockOf(
  { agent, gate }: AgentCall,
  part: SentPart,
  field: string,
  uploads: Uploads,
): Promise<MessageBlock> {
  const { text, data, raw, url, filename: title } = part;
  if (raw === undefined && url === undefined) return { type: "text", text: text ?? JSON.stringify(data) };
  const type = part.mediaType?.split(";")[0]?.trim().toLowerCase() || "application/octet-stream";
  const isImage = imageMediaTypes.some((each) => each === type);
  const isMedia = isImage || type === pdf;
  const unsupported = (why: string) => new A2aError("CONTENT_TYPE_NOT_SUPPORTED", `${field}: ${why}`);

  if (url !== undefined) {
    // The model's provider fetches it. Drover does not.
    if (!isMedia) throw unsupported("only an image or a PDF can be sent by its URL. Send other files in raw.");
    const source = { type: "url", url } as const;
    return isImage ? { type: "image", source } : { type: "document", source, title };
  }
  const bytes = Buffer.from(raw ?? "", "base64");
  if (!isMedia && readsFiles({ agent }))
    return { type: "text", text: `[A file of this message is at ${await uploads.add(title, type, bytes)}]` };
  if (!isMedia && !isText(type))
    throw unsupported(`${type} is not among this agent's input modes: ${inputModesOf(agent).join(", ")}.`);
  if (!isMedia && !isUtf8(bytes)) throw unsupported("is not UTF-8 text.");
  const block = await withContent(isImage ? { type: "image" } : { type: "document", title }, bytes, gate);
  if (typeof block === "string") throw unsupported(block);
  return block;
}
