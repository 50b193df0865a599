import { matchesOf, type Span } from "./spans.ts";

const armour = /-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----/g;
const encodedLine = /[A-Za-z0-9+/]{40}[A-Za-z0-9+/=]*/g;
/** What may stand between two lines of a key: quotes, a diff's signs, the file name that grep prints, or PEM headers. */
const gapCharsMax = 200;

/** The bodies of keys, also of one whose first or last line has been cut off. Code that only names the armour has none. */
export function privateKeysIn(text: string): Span<"private_key">[] {
  if (!text.includes("PRIVATE KEY")) return [];
  const lines = matchesOf(armour, text);
  const isKey = (line: RegExpExecArray | undefined, edge: string) =>
    line?.[1] === edge && line[0].includes("PRIVATE KEY");

  return [undefined, ...lines].flatMap((before, index) => {
    const after = lines[index];
    const [opens, closes] = [isKey(before, "BEGIN"), isKey(after, "END")];
    if (!opens && !closes) return [];
    const offset = before ? before.index + before[0].length : 0;
    const section = text.slice(offset, after?.index);
    return bodiesIn(section).flatMap(({ start, end }) => {
      const isClosed = closes && section.length - end <= gapCharsMax;
      if (!isClosed && !(opens && start <= gapCharsMax)) return [];
      // The last line may be of any length.
      const rest = isClosed ? section.slice(end).replace(/(?:\s|\\[nr]){1,16}$/, "").length : 0;
      return [{ kind: "private_key" as const, start: offset + start, end: offset + end + rest }];
    });
  });
}

function bodiesIn(section: string): { start: number; end: number }[] {
  const bodies: { start: number; end: number }[] = [];
  for (const { index, 0: line } of matchesOf(encodedLine, section)) {
    const last = bodies.at(-1);
    // In a JSON string, the n of a line break is no part of the key.
    const start = section[index - 1] === "\\" ? index + 1 : index;
    if (last && start - last.end <= gapCharsMax) last.end = index + line.length;
    else bodies.push({ start, end: index + line.length });
  }
  return bodies;
}
