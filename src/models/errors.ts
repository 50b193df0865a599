import { retryAfterMs } from "../net/retry-after.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import type { ModelError, ModelErrorKind } from "../protocol/model-request.ts";
import { clip } from "../protocol/text.ts";

/** A failure whose kind is already known. */
export class ModelFailure extends Error {
  readonly kind: ModelErrorKind;

  constructor(kind: ModelErrorKind, message: string) {
    super(message);
    this.kind = kind;
  }
}

const anyOf = (...phrases: string[]) => new RegExp(phrases.join("|"), "i");

/** The body says more than the status: a spent quota, an overflow and a wrong key each come as several different ones. */
const kindsByText: [RegExp, ModelErrorKind][] = [
  [
    anyOf(
      "insufficient_quota|billing_hard_limit", // OpenAI
      "billing_error|credit balance is too low|API usage limits|spend limit", // Anthropic
      "insufficient balance", // DeepSeek
    ),
    "billing",
  ],
  [
    anyOf(
      "context[ _](length|window|size|limit)",
      "prompt is too long", // Anthropic
      // From OpenAI and Groq this is a request that outweighs a whole minute's allowance, so no wait would help.
      "request[ _]too[ _]large",
      "exceeds the maximum number of tokens", // Gemini
      "input is too long", // Bedrock
      "range of input length", // Qwen
      "maximum (model|prompt) length", // vLLM, xAI
      "reduce the length of the messages", // Groq
      "model token limit", // Kimi
    ),
    "context_overflow",
  ],
  // Gemini and Bedrock answer 400 for these, which would put the blame on the prompt's media.
  [/API key not valid|API_KEY_INVALID|with on-demand throughput/i, "misconfigured"],
  [/image input/i, "rejected"],
  [/overloaded/i, "overloaded"],
  [/rate[ _]limit/i, "rate_limited"],
];

function kindByStatus(status: number | undefined): ModelErrorKind {
  if (status === 429) return "rate_limited";
  if (status === 402) return "billing";
  if (status === 413) return "context_overflow";
  if (status === 503 || status === 529) return "overloaded";
  // 424 is Bedrock's word for a failure of the model behind it.
  if (status === undefined || status >= 500 || [408, 409, 424].includes(status)) return "unavailable";
  return [401, 403, 404, 421].includes(status) ? "misconfigured" : "rejected";
}

/** In the middle of a stream, servers that speak Chat Completions give the status as the error's code. */
function statusOf({ statusCode, code }: JsonObject): number | undefined {
  return [statusCode, code].find((value): value is number => typeof value === "number" && value >= 300 && value < 600);
}

/** Sorts whatever a provider library threw, or sent down its stream, into our few kinds. */
export function classify(thrown: unknown, now: number): ModelError {
  if (thrown instanceof ModelFailure) return { kind: thrown.kind, message: thrown.message };
  const error: JsonObject = isJsonObject(thrown) ? thrown : { message: thrown };
  const status = statusOf(error);
  if (status && status < 400)
    return { kind: "misconfigured", message: `The provider answered ${status}, and redirects are not followed.` };
  const said = clip(describe(error), limits.errorCharsMax);
  const body = typeof error.responseBody === "string" ? clip(error.responseBody, limits.errorCharsMax) : "";

  // The library refuses what a provider cannot take, such as a PDF by address, before it sends anything.
  const fallback = error.name === "AI_UnsupportedFunctionalityError" ? "rejected" : kindByStatus(status);
  const clues = [said, body, error.type, error.code].filter((clue) => typeof clue === "string").join(" ");
  const headers = isJsonObject(error.responseHeaders) ? error.responseHeaders : {};
  // Anthropic's and OpenAI's own clients put this header above the status.
  const advice = headers["x-should-retry"];
  const isPassing = advice === "true" && ["rejected", "misconfigured", "billing"].includes(fallback);
  const kind = kindsByText.find(([pattern]) => pattern.test(clues))?.[1] ?? (isPassing ? "unavailable" : fallback);
  // Where the library could not read the body, its message is only the status line.
  const detail = error.data === undefined && body ? body : said;
  const message = status ? `The provider answered ${status}: ${detail}` : said;
  return {
    kind,
    message,
    retry_after_ms: retryAfter(headers, error.responseBody, now),
    ...(advice === "false" && { is_final: true }),
  };
}

function describe(error: JsonObject, depth = 0): string {
  const message = typeof error.message === "string" ? error.message : JSON.stringify(error);
  const cause = isJsonObject(error.cause) && depth < 3 ? describe(error.cause, depth + 1) : "";
  return message.includes(cause) ? message : `${message}: ${cause}`;
}

function retryAfter(headers: JsonObject, responseBody: unknown, now: number): number | undefined {
  const exact = Number(headers["retry-after-ms"]);
  if (exact > 0 && Number.isFinite(exact)) return exact;
  // Gemini sends no header, but a `RetryInfo` among the error's details.
  const inBody = typeof responseBody === "string" ? /"retryDelay":\s*"([\d.]+)s"/.exec(responseBody)?.[1] : undefined;
  return retryAfterMs(headers["retry-after"] ?? inBody, now);
}
