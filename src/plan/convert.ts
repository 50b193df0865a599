import type { Branch } from "./branch.ts";
import { Walk, within } from "./meter.ts";
import type { Site } from "./syntax.ts";
import { isCallable, isDict, isList, isPrimitive, type List, type Primitive, plain, type Value } from "./values.ts";

/** As JavaScript converts, except that a `toString` or `valueOf` key is not called. */
export function toPrimitive(branch: Branch, value: Value | undefined, depth = 0, walk?: Walk): Primitive {
  walk?.visit(depth);
  const data = branch.look(value);
  if (typeof data === "string") branch.meter.scan(data.length);
  if (isPrimitive(data)) return data;
  if (isList(data)) return joinItems(branch, data, ",", depth, walk);
  if (!isDict(data)) return "[function]";
  if (!data.isError) return "[object Object]";
  branch.meter.work(1);
  const { name, message } = branch.fieldsOf(data);
  const parts = [name, message].map((part) => String(toPrimitive(branch, part, depth + 1, walk ?? new Walk()) ?? ""));
  return concatenate(branch, parts.filter(Boolean), ": ");
}

export const toText = (branch: Branch, value: Value | undefined): string => String(toPrimitive(branch, value));
export const toNumber = (branch: Branch, value: Value | undefined): number => Number(toPrimitive(branch, value));

/** A whole number or an infinity, and `absent` for undefined. */
export function toInteger(branch: Branch, value: Value | undefined, absent = 0): number {
  return branch.look(value) === undefined ? absent : Math.trunc(toNumber(branch, value)) || 0;
}

export function concatenate(branch: Branch, parts: readonly string[], separator = ""): string {
  const separators = Math.max(parts.length - 1, 0) * separator.length;
  branch.meter.text(parts.reduce((sum, part) => sum + part.length, separators));
  return parts.join(separator);
}

export function joinItems(branch: Branch, list: List, separator: string, depth = 0, walk = new Walk()): string {
  const items = branch.itemsOf(list);
  branch.meter.work(items.length);
  const parts = items.map((item) => String(toPrimitive(branch, item, depth + 1, walk) ?? ""));
  return concatenate(branch, parts, separator);
}

/** The items of an array, or the characters of a string, as they are now. */
export function toItems(branch: Branch, value: Value | undefined): readonly Value[] {
  const data = branch.look(value);
  if (isList(data)) return branch.itemsOf(data);
  if (typeof data !== "string") branch.fail("Only an array or a string can be iterated.");
  branch.meter.items(data.length);
  return Array.from(data, plain);
}

export function toEntries(branch: Branch, value: Value | undefined): [string, Value][] {
  const data = branch.look(value);
  if (typeof data === "string") {
    branch.meter.items(data.length);
    return Object.entries(data.split("").map(plain));
  }
  const entries = Object.entries(isList(data) ? branch.itemsOf(data) : isDict(data) ? branch.fieldsOf(data) : {});
  branch.meter.work(entries.length);
  return entries;
}

/** Plain JSON, as `JSON.stringify` would see the value. Shared parts count each time, as they do in the text. */
export function toJson(branch: Branch, root: Value | undefined, indent = 0): unknown {
  const walk = new Walk();
  let chars = 0;
  const convert = (value: Value | undefined, depth: number, key = ""): unknown => {
    const data = branch.look(value);
    const size = key.length + depth * indent + (typeof data === "string" ? data.length : 1);
    chars += size;
    walk.visit(depth);
    within("planTextCharsMax", chars, "characters in JSON");
    branch.meter.items(1);
    branch.meter.text(size);
    // JSON has no negative zero, and a value must be the same before and after the log.
    if (typeof data === "number") return Number.isFinite(data) ? data + 0 : null;
    if (isPrimitive(data)) return data;
    if (isCallable(data)) return undefined;
    if (isList(data)) return branch.itemsOf(data).map((item) => convert(item, depth + 1) ?? null);
    const entries = toEntries(branch, value).map(([name, field]) => [name, convert(field, depth + 1, name)] as const);
    return Object.fromEntries(entries.filter(([, json]) => json !== undefined));
  };
  return convert(root, 0);
}

export function fromJson(branch: Branch, root: unknown, site: Site = branch.node): Value {
  const walk = new Walk();
  const convert = (json: unknown, depth: number): Value => {
    walk.visit(depth);
    if (typeof json === "string") return branch.text(json);
    if (typeof json === "number" || typeof json === "boolean") return plain(json);
    if (typeof json !== "object" || json === null) return plain(null);
    const inner = (part: unknown) => convert(part, depth + 1);
    if (Array.isArray(json)) return branch.list(json.map(inner), site);
    const entries = Object.entries(json).filter(([, field]) => field !== undefined);
    return branch.dict(
      entries.map(([key, field]) => [key, inner(field)]),
      site,
    );
  };
  return convert(root, 0);
}
