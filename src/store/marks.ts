import type { Mark } from "../protocol/trust.ts";

/** Marks in a column, which is null for none. */

export function packMarks(marks: readonly Mark[]): string | null {
  return marks.length > 0 ? JSON.stringify(marks) : null;
}

export function unpackMarks(packed: string | null): Mark[] {
  return packed === null ? [] : (JSON.parse(packed) as Mark[]);
}
