import type { LanguageModelV4FinishReason, LanguageModelV4StreamPart, LanguageModelV4Usage } from "@ai-sdk/provider";
import { limits } from "../protocol/limits.ts";
import type { ModelErrorKind } from "../protocol/model-request.ts";
import type { ModelDelta, ModelReply, RawCall } from "../protocol/prompt.ts";
import type { Opaque, ReplyEnding } from "../protocol/reply.ts";
import type { Tokens } from "../protocol/session.ts";
import { isBlank } from "../protocol/text.ts";
import { ModelFailure } from "./errors.ts";

/** `tokens` is undefined if the provider gave no count. */
export type Answer = ModelReply & { readonly tokens: Tokens | undefined };

interface Writing {
  readonly type: "text" | "reasoning";
  text: string;
  opaque?: Opaque;
  /** Its place among the text parts, once it has any text. */
  index?: number;
}

/** Finish reasons that the libraries do not know, and would let pass for a whole reply. */
const unknownReasons = new Map<string | undefined, LanguageModelV4FinishReason["unified"]>([
  ["error", "error"], // vLLM, Mistral, OpenRouter
  ["abort", "error"], // vLLM
  ["aborted", "error"], // DeepSeek
  ["insufficient_system_resource", "error"], // DeepSeek
  ["malformed_model_output", "error"], // Bedrock
  ["malformed_tool_use", "error"], // Bedrock
  ["model_context_window_exceeded", "length"], // Bedrock
  ["model_length", "length"], // Mistral
]);

/** Puts a streamed reply together. It judges by what arrived, as providers' finish reasons are often wrong. */
export class ReplyBuilder {
  readonly #onDelta: (delta: ModelDelta) => void;
  readonly #parts: (Writing | RawCall)[] = [];
  readonly #open = new Map<string, Writing>();
  #texts = 0;
  #chars = 0;
  #finish: { reason: LanguageModelV4FinishReason; tokens: Tokens | undefined } | undefined;

  constructor(onDelta: (delta: ModelDelta) => void) {
    this.#onDelta = onDelta;
  }

  add(part: LanguageModelV4StreamPart): void {
    if ("delta" in part && (this.#chars += part.delta.length) > limits.replyCharsMax) {
      throw new ModelFailure("unavailable", `The reply ran past ${limits.replyCharsMax} characters.`);
    }
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
        return this.#write("text", part);
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end":
        return this.#write("reasoning", part);
      case "tool-call":
        this.#parts.push({
          type: "tool_call",
          name: part.toolName,
          arguments: part.input,
          opaque: part.providerMetadata,
        });
        return;
      case "finish": {
        const { raw, unified } = part.finishReason;
        this.#finish = { reason: { raw, unified: unknownReasons.get(raw) ?? unified }, tokens: toTokens(part.usage) };
        return;
      }
      case "error":
        throw part.error;
      default:
    }
  }

  /** Only a complete reply becomes history. */
  outcome(): Answer {
    const { reason, tokens } = this.#finish ?? {};
    const failed = (kind: ModelErrorKind, message: string): Answer => ({
      ok: false,
      error: { kind, message },
      tokens,
    });
    if (!reason || reason.unified === "interrupted")
      return failed("unavailable", "The reply broke off before its end.");
    if (reason.unified === "error") return failed("unavailable", `The reply ended in an error (${reason.raw}).`);

    const ending: ReplyEnding =
      reason.unified === "content-filter" ? "refused" : reason.unified === "length" ? "cut" : "complete";
    const parts = this.#parts
      .filter((part) => (part.type === "tool_call" ? ending !== "refused" : part.type === "reasoning" || part.text))
      .map((part) => (part.type === "tool_call" ? part : { type: part.type, text: part.text, opaque: part.opaque }));
    const calls = parts.filter((part) => part.type === "tool_call").length;
    if (calls > limits.callsPerReplyMax) {
      return failed(
        "unavailable",
        `The reply made ${calls} calls, and ${limits.callsPerReplyMax} is the most allowed.`,
      );
    }
    const saysNothing = calls === 0 && parts.every((part) => part.type !== "text" || isBlank(part.text));
    if (saysNothing && ending !== "refused") return failed("empty_reply", "The model's response was empty.");
    return { ok: true, parts, ending, tokens };
  }

  #write(type: Writing["type"], event: { type: string; id: string; delta?: string; providerMetadata?: Opaque }): void {
    const key = `${type} ${event.id}`;
    let part = this.#open.get(key);
    if (!part) {
      part = { type, text: "" };
      this.#open.set(key, part);
      this.#parts.push(part);
    }
    if (event.type.endsWith("-end")) this.#open.delete(key);
    // A signature may come with any event of its part, and in pieces.
    for (const [provider, values] of Object.entries(event.providerMetadata ?? {})) {
      part.opaque = { ...part.opaque, [provider]: { ...part.opaque?.[provider], ...values } };
    }
    part.text += event.delta ?? "";
    if (type === "reasoning") this.#onDelta({ type });
    else if (event.delta) this.#onDelta({ type, index: (part.index ??= this.#texts++), text: event.delta });
  }
}

function toTokens({ inputTokens, outputTokens }: LanguageModelV4Usage): Tokens | undefined {
  if (!inputTokens.total && !outputTokens.total) return undefined;
  const count = (value: number | undefined) =>
    value !== undefined && Number.isSafeInteger(value) ? Math.max(value, 0) : 0;
  const read = count(inputTokens.cacheRead);
  const written = count(inputTokens.cacheWrite);
  return {
    input_tokens: count(inputTokens.noCache ?? count(inputTokens.total) - read - written),
    output_tokens: count(outputTokens.total),
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
  };
}
