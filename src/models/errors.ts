import type { ModelError, ModelErrorKind } from "../protocol/entries.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";

/** A failure whose kind is already known. */
export class ModelFailure extends Error {
  readonly kind: ModelErrorKind;

  constructor(kind: ModelErrorKind, message: string) {
    super(message);
    this.kind = kind;
  }
}

/** The body says more than the status: a spent quota and an overflow both come as several different ones. */
const kindsByText: [RegExp, ModelErrorKind][] = [
  [/insufficient_quota|credit balance is too low|insufficient balance|billing_error|billing_hard_limit/i, "billing"],
  [
    /prompt is too long|context[ _](length|window|size)|exceeds the maximum number of tokens|input is too long|range of input length|maximum model length|request_too_large/i,
    "context_overflow",
  ],
  [/image input/i, "rejected"],
  [/overloaded/i, "overloaded"],
  [/rate[ _]limit/i, "rate_limited"],
];

function kindByStatus(status: number): ModelErrorKind {
  if (status === 429) return "rate_limited";
  if (status === 402) return "billing";
  if (status === 413) return "context_overflow";
  if (status === 503 || status === 529) return "overloaded";
  if (status === 401 || status === 403 || status === 404 || status === 421) return "misconfigured";
  return status >= 400 && status < 500 && status !== 408 && status !== 409 ? "rejected" : "unavailable";
}

/** Sorts whatever a provider library threw, or sent down its stream, into our few kinds. */
export function classify(thrown: unknown, now: number): ModelError {
  if (thrown instanceof ModelFailure) return { kind: thrown.kind, message: thrown.message };
  const error: JsonObject = isJsonObject(thrown) ? thrown : { message: thrown };
  const status = typeof error.statusCode === "number" && error.statusCode >= 400 ? error.statusCode : undefined;
  const said = clip(describe(error), limits.errorCharsMax);
  const body = typeof error.responseBody === "string" ? clip(error.responseBody, limits.errorCharsMax) : "";

  // The library refuses what a provider cannot take, such as a PDF by address, before it sends anything.
  const fallback = error.name === "AI_UnsupportedFunctionalityError" ? "rejected" : kindByStatus(status ?? 0);
  const clues = [said, body, error.type, error.code].filter((clue) => typeof clue === "string").join(" ");
  const kind = kindsByText.find(([pattern]) => pattern.test(clues))?.[1] ?? fallback;
  // Where the library could not read the body, its message is only the status line.
  const detail = error.data === undefined && body ? body : said;
  const message = status ? `The provider answered ${status}: ${detail}` : said;
  return { kind, message, retry_after_ms: retryAfter(error.responseHeaders, now) };
}

function describe(error: JsonObject, depth = 0): string {
  const message = typeof error.message === "string" ? error.message : JSON.stringify(error);
  const cause = isJsonObject(error.cause) && depth < 3 ? describe(error.cause, depth + 1) : "";
  return message.includes(cause) ? message : `${message}: ${cause}`;
}

function retryAfter(headers: unknown, now: number): number | undefined {
  if (!isJsonObject(headers)) return undefined;
  const { "retry-after-ms": milliseconds, "retry-after": seconds } = headers;
  const date = typeof seconds === "string" ? Date.parse(seconds) - now : Number.NaN;
  const wait = [Number(milliseconds), Number(seconds) * 1000, date].find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(wait, 0);
}
