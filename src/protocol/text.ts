// Shorter values, such as the "ollama" that some servers want as a key, are words rather than secrets.
export const secretCharsMin = 8;

/** The one gate for text from outside: it mends lone surrogates and scrubs plain echoes of the given secrets. */
export class TextGate {
  readonly #secrets: readonly string[];

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets.filter((secret) => secret.length >= secretCharsMin).sort((a, b) => b.length - a.length);
  }

  /** A copy of a JSON value in which every string is fit to store and to send. */
  clean<T>(value: T): T {
    if (typeof value === "string") return this.scrub(value).toWellFormed() as T;
    if (Array.isArray(value)) return value.map((item: unknown) => this.clean(item)) as T;
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.clean(key), this.clean(item)])) as T;
  }

  scrub(text: string): string {
    return this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
  }

  /** How many characters at the end of unfinished text could be the start of a secret, or half a surrogate pair. */
  unsettledChars(text: string): number {
    for (let length = Math.min(text.length, this.#secrets[0]?.length ?? 0); length > 0; length--) {
      const end = text.slice(-length);
      if (this.#secrets.some((secret) => secret.startsWith(end))) return length;
    }
    return /[\ud800-\udbff]$/.test(text.slice(-1)) ? 1 : 0;
  }
}

/** The first `charsMax` characters. They are code points, as for a schema's `max`, so none is ever cut in two. */
export function startOf(text: string, charsMax: number): string {
  if (text.length <= charsMax) return text;
  let end = 0;
  for (let chars = 0; chars < charsMax && end < text.length; chars++)
    end += (text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1;
  return text.slice(0, end);
}

export function isLonger(text: string, charsMax: number): boolean {
  return startOf(text, charsMax).length < text.length;
}

/** Cuts text to `charsMax`, and shows that it has. */
export function clip(text: string, charsMax: number): string {
  const start = startOf(text, charsMax);
  return start.length < text.length ? `${start}…` : text;
}

/** Text as both databases give it back. PostgreSQL refuses NUL, and neither keeps a lone surrogate. */
export function storable(text: string): string {
  return text.toWellFormed().replaceAll("\0", "\ufffd");
}

export function isBlank(text: string): boolean {
  return !/\S/.test(text);
}

/** Makes text one word of bash, on one line, whatever it holds. */
export function quote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`).replaceAll("\n", () => `'$'\\n''`)}'`;
}

/** Whether the whole text fits a pattern in which `*` stands for any text. It never backtracks. */
export function matches(pattern: string, text: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    at = text.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

export function matchesAny(patterns: readonly string[], text: string): boolean {
  return patterns.some((pattern) => matches(pattern, text));
}
