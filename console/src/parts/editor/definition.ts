import { applyPatch, structuredPatch } from "diff";

/** What a user can write of a resource. Once it has been typed as YAML, any field may hold anything. */
export type Definition = Readonly<Record<string, unknown>>;

export function isMap(value: unknown): value is Definition {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const mapOf = (value: unknown): Definition => (isMap(value) ? value : {});
export const listOf = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);

/** `path` is as in `config.networking.type`. */
export function valueAt(value: unknown, path: string): unknown {
  return path.split(".").reduce((inner, key) => mapOf(inner)[key], value);
}

/** Changes one field and keeps all others. Undefined removes it. */
export function withValue(value: unknown, path: string, given: unknown): Definition {
  const [key = "", ...rest] = path.split(".");
  const inner = rest.length > 0 ? withValue(mapOf(value)[key], rest.join("."), given) : given;
  return Object.fromEntries(Object.entries({ ...mapOf(value), [key]: inner }).filter(([, each]) => each !== undefined));
}

export function withoutEmpty(fields: object): Definition {
  const isEmpty = (value: unknown) => value == null || (typeof value === "object" && Object.keys(value).length === 0);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !isEmpty(value)));
}

/** An update leaves alone what it does not name, so each key that has been removed is named with null. */
export function clearing(before: unknown, after: unknown): unknown {
  if (after != null && !isMap(after)) return after;
  return { ...Object.fromEntries(Object.keys(mapOf(before)).map((key) => [key, null])), ...after };
}

export function isSame(one: unknown, other: unknown): boolean {
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, index) => isSame(item, other[index]));
  if (isMap(one) && isMap(other)) return Object.keys({ ...one, ...other }).every((key) => isSame(one[key], other[key]));
  return one === other;
}

/** A text with more changed lines counts as written anew: finding the least change would stall the page. */
const editsMax = 1000;

export interface Merged {
  readonly value: unknown;
  /** The fields that both have changed in ways that do not fit together. `mine` stands there. */
  readonly clashes: readonly string[];
}

/** Joins two edits of `base`: maps by key, and texts by line. A list is one value. */
export function merge(base: unknown, mine: unknown, theirs: unknown, path: readonly string[] = []): Merged {
  if (isSame(base, mine)) return { value: theirs, clashes: [] };
  if (isSame(base, theirs) || isSame(mine, theirs)) return { value: mine, clashes: [] };
  if (isMap(mine) && isMap(theirs)) {
    const fields = Object.keys({ ...mine, ...theirs }).map((key) => ({
      key,
      ...merge(mapOf(base)[key], mine[key], theirs[key], [...path, key]),
    }));
    return {
      value: Object.fromEntries(fields.flatMap(({ key, value }) => (value === undefined ? [] : [[key, value]]))),
      clashes: fields.flatMap(({ clashes }) => clashes),
    };
  }
  const areTexts = typeof base === "string" && typeof mine === "string" && typeof theirs === "string";
  const patch = areTexts && structuredPatch("", "", base, mine, "", "", { context: 1, maxEditLength: editsMax });
  const joined = patch ? applyPatch(theirs, patch) : false;
  return joined === false ? { value: mine, clashes: [path.join(".")] } : { value: joined, clashes: [] };
}
