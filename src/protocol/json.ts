import { limits } from "./limits.ts";

export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function jsonBytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/**
 * Parses JSON from outside. Size is checked first, because `JSON.parse` cannot be stopped once it has begun. `keysMax`
 * bounds each object, since every walk over one with very many keys sorts them first.
 */
export function parseBoundedJson(text: string, keysMax = Infinity): unknown {
  /** The keys so far of each object or list that is open around this one. */
  const outer: number[] = [];
  let keys = 0;
  let values = 0;
  let quoted = false;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (quoted) {
      if (char === "\\") at++;
      else if (char === '"') quoted = false;
    } else if (char === '"') quoted = true;
    else if (char === ":") {
      if (++keys > keysMax) throw new SyntaxError(`an object in it has more than ${keysMax} keys`);
    } else if (char === "}" || char === "]") keys = outer.pop() ?? 0;
    else if (char === "{" || char === "[" || char === ",") {
      if (++values > limits.jsonValuesMax) throw new SyntaxError(`it holds more than ${limits.jsonValuesMax} values`);
      if (char === ",") continue;
      if (outer.push(keys) > limits.jsonDepthMax)
        throw new SyntaxError(`it is nested more than ${limits.jsonDepthMax} levels deep`);
      keys = 0;
    }
  }
  return JSON.parse(text);
}
