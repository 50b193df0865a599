/**
 * Every scanner takes time in proportion to its text. So in each of their patterns a repetition is either bounded, or
 * comes last, where nothing can fail and send it back. bench/scanners.ts holds them to that.
 */

/** A piece of a text that a scanner has recognised. */
export interface Span<Kind extends string = string> {
  readonly kind: Kind;
  readonly start: number;
  readonly end: number;
}

/** In order, with those that overlap made one, of the earlier one's kind. */
export function merged<Kind extends string>(spans: readonly Span<Kind>[]): Span<Kind>[] {
  const all: Span<Kind>[] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const last = all.at(-1);
    if (last && span.start < last.end) all[all.length - 1] = { ...last, end: Math.max(last.end, span.end) };
    else all.push(span);
  }
  return all;
}

/** The spans must be in order and apart. */
export function replaceSpans<Kind extends string>(
  text: string,
  spans: readonly Span<Kind>[],
  replacement: (kind: Kind, found: string) => string,
): string {
  let done = "";
  let at = 0;
  for (const { kind, start, end } of spans) {
    done += text.slice(at, start) + replacement(kind, text.slice(start, end));
    at = end;
  }
  return done + text.slice(at);
}

/** As `matchAll`, which would copy the pattern at every call. The pattern must be global, and match no empty text. */
export function matchesOf(pattern: RegExp, text: string): RegExpExecArray[] {
  const matches: RegExpExecArray[] = [];
  pattern.lastIndex = 0;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) matches.push(match);
  return matches;
}

/** Full-width letters, digits and signs as their ASCII forms, each in its place. */
export function narrowed(text: string): string {
  return text.replace(/[\uff01-\uff5e]/g, (char) => String.fromCharCode(char.charCodeAt(0) - 0xfee0));
}
