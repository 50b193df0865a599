import type {
  LanguageModelV4CallOptions,
  LanguageModelV4FilePart,
  LanguageModelV4Message,
  LanguageModelV4TextPart,
  LanguageModelV4ToolResultOutput,
  SharedV4ProviderOptions,
} from "@ai-sdk/provider";
import type { Prompt, PromptMessage, PromptPart, PromptResult } from "../protocol/prompt.ts";
import type { ReplyPart } from "../protocol/reply.ts";
import { memoised } from "../session/context/size.ts";
import type { Endpoint } from "./endpoints.ts";
import { sentNameOf } from "./tool-names.ts";

/** A prompt in the provider library's terms. */
export function toCall(
  prompt: Prompt,
  endpoint: Endpoint,
  cached: boolean,
): Pick<LanguageModelV4CallOptions, "prompt" | "tools"> {
  const { wire } = endpoint;
  const system: LanguageModelV4Message[] = prompt.system ? [{ role: "system", content: prompt.system }] : [];
  const tools = prompt.tools.map(({ name, description, input_schema }) => ({
    type: "function" as const,
    name: sentNameOf(name),
    description,
    inputSchema: input_schema,
    // OpenAI's Responses API would otherwise make every optional argument required.
    strict: wire === "responses" ? false : undefined,
  }));
  const messages = [...system, ...prompt.messages.flatMap(wire === "chat" ? withMediaMoved : withMediaInResults)];
  return {
    prompt: cached ? withCacheMarkers(messages, endpoint) : messages,
    tools: tools.length > 0 ? tools : undefined,
  };
}

/** Marks the ends of the system prompt, of the request before this one, and of this one. Other providers cache unasked. */
function withCacheMarkers(messages: LanguageModelV4Message[], { wire, entry }: Endpoint): LanguageModelV4Message[] {
  let providerOptions: SharedV4ProviderOptions;
  if (wire === "anthropic") providerOptions = { anthropic: { cacheControl: { type: "ephemeral" } } };
  else if (wire === "bedrock" && entry.id.includes("claude"))
    providerOptions = { amazonBedrock: { cachePoint: { type: "default" } } };
  else return messages;
  const previousEnd = messages.findLastIndex((message) => message.role === "assistant") - 1;
  const isMarked = (index: number) =>
    messages[index]?.role === "system" || index === previousEnd || index === messages.length - 1;
  return messages.map((message, index) => (isMarked(index) ? { ...message, providerOptions } : message));
}

const withMediaInResults = memoised((message: PromptMessage) => toMessages(message, false));
// Chat Completions takes only text as a tool's result, so its media follow as a message.
const withMediaMoved = memoised((message: PromptMessage) => toMessages(message, true));

function toMessages(message: PromptMessage, movesMedia: boolean): LanguageModelV4Message[] {
  if (message.role === "user") return [{ role: "user", content: message.parts.map(toPart) }];
  if (message.role === "assistant") return [{ role: "assistant", content: message.parts.map(toReplyPart) }];

  const content = message.results.map((result) => ({
    type: "tool-result" as const,
    toolCallId: result.call_id,
    toolName: sentNameOf(result.name),
    output: toOutput(result, movesMedia),
  }));
  const moved = movesMedia ? message.results.flatMap(({ parts }) => parts.filter((part) => part.type === "media")) : [];
  const results: LanguageModelV4Message = { role: "tool", content };
  return moved.length > 0 ? [results, { role: "user", content: moved.map(toPart) }] : [results];
}

function toOutput({ parts, is_error }: PromptResult, movesMedia: boolean): LanguageModelV4ToolResultOutput {
  const media = parts.filter((part) => part.type === "media");
  if (!movesMedia && media.length > 0) {
    // Exactly one text part: for older Gemini models the library writes a result for each.
    const text = parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n") || "Attached.";
    return { type: "content", value: [{ type: "text", text }, ...media.map(toPart)] };
  }
  const value = parts.map((part) => (part.type === "text" ? part.text : "[Attached to the next message.]")).join("\n");
  return { type: is_error ? "error-text" : "text", value };
}

function toPart(part: PromptPart): LanguageModelV4TextPart | LanguageModelV4FilePart {
  if (part.type === "text") return part;
  const { source, media_type } = part;
  const data =
    "url" in source ? { type: "url" as const, url: new URL(source.url) } : { type: "data" as const, ...source };
  // Gemini wants the exact type even for an address.
  const guessed =
    media_type === "image/*" &&
    "url" in source &&
    `image/${/\.(png|gif|webp)\b/i.exec(source.url)?.[1]?.toLowerCase() ?? "jpeg"}`;
  return { type: "file", mediaType: guessed || media_type, data };
}

function toReplyPart(part: ReplyPart) {
  const providerOptions = part.opaque as SharedV4ProviderOptions | undefined;
  return part.type === "tool_call"
    ? {
        type: "tool-call" as const,
        toolCallId: part.id,
        toolName: sentNameOf(part.name),
        input: part.input,
        providerOptions,
      }
    : { type: part.type, text: part.text, providerOptions };
}
