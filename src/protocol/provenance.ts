import { type Mark, withMarks } from "./trust.ts";

/** Where a value in a plan came from, and where it may go. */
export type Provenance = Readonly<{
  /** Its untrusted sources. */
  marks: readonly Mark[];
  /** Who may read it. Null means anyone. */
  readers: readonly string[] | null;
}>;

/** Trusted, and open to anyone. */
export const clean: Provenance = { marks: [], readers: null };

/** The provenance of what is derived from both. It is `first` itself if `second` adds nothing. */
export function joined(first: Provenance, second: Provenance): Provenance {
  if (first === second || second === clean) return first;
  const marks = withMarks(first.marks, second.marks);
  const readers = commonReaders(first.readers, second.readers);
  if (marks === first.marks && readers === first.readers) return first;
  return first === clean ? second : { marks, readers };
}

function commonReaders(first: Provenance["readers"], second: Provenance["readers"]): Provenance["readers"] {
  if (!first || !second || first === second) return first ?? second;
  const allowed = new Set(second);
  const common = first.filter((reader) => allowed.has(reader));
  return common.length === first.length ? first : common;
}
