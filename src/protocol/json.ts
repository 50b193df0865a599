import { limits } from "./limits.ts";

export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function jsonBytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** Parses JSON from outside. Size is checked first, because `JSON.parse` cannot be stopped once it has begun. */
export function parseBoundedJson(text: string): unknown {
  let depth = 0;
  let values = 0;
  let quoted = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (quoted) {
      if (char === "\\") at++;
      else if (char === '"') quoted = false;
    } else if (char === '"') quoted = true;
    else if (char === "}" || char === "]") depth--;
    else if (char === "{" || char === "[" || char === ",") {
      if (char !== "," && ++depth > limits.jsonDepthMax) {
        throw new SyntaxError(`it is nested more than ${limits.jsonDepthMax} levels deep`);
      }
      if (++values > limits.jsonValuesMax) throw new SyntaxError(`it holds more than ${limits.jsonValuesMax} values`);
    }
  }
  return JSON.parse(text);
}
