import type { Branch } from "./branch.ts";
import { toNumber, toText } from "./convert.ts";
import { isDict, isList, type List, nothing, plain, type Value } from "./values.ts";

const indexIn = (key: string) => (/^(0|[1-9]\d{0,9})$/.test(key) ? Number(key) : undefined);

/** Only what a value itself holds is found: there are no prototypes, and built-in methods are not values. */
export function findMember(branch: Branch, owner: Value, key: Value): Value | undefined {
  const data = branch.look(owner);
  const name = toText(branch, key);
  if (data == null) branch.fail(`Cannot read a property of ${data}.`);
  if (isDict(data)) return branch.fieldsOf(data)[name];
  const sequence = isList(data) ? branch.itemsOf(data) : typeof data === "string" ? data : undefined;
  if (sequence === undefined) return undefined;
  if (name === "length") return plain(sequence.length);
  const item = sequence[indexIn(name) ?? -1];
  return typeof item === "string" ? plain(item) : item;
}

export const readMember = (branch: Branch, owner: Value, key: Value) => findMember(branch, owner, key) ?? nothing;

export function writeMember(branch: Branch, owner: Value, key: Value, value: Value): void {
  const data = branch.look(owner);
  const name = toText(branch, key);
  if (!isDict(data) && !isList(data)) branch.fail("Only an object or an array can be given a property.");
  branch.store(data, [value]);
  if (isDict(data)) return branch.setField(data, name, value);
  if (name === "length") return resize(branch, data, toNumber(branch, value));
  const index = indexIn(name) ?? branch.fail("An array has no properties but its items and its length.");
  if (index >= data.items.length) resize(branch, data, index + 1);
  data.items[index] = value;
}

/** Arrays have no holes: a gap is filled with undefined. */
function resize(branch: Branch, { items }: List, length: number): void {
  if (!Number.isInteger(length) || length < 0) branch.fail("That is not a valid length for an array.", "RangeError");
  const before = items.length;
  branch.meter.items(Math.max(length - before, 0), length);
  items.length = length;
  items.fill(nothing, before);
}

export function deleteMember(branch: Branch, owner: Value, key: Value): void {
  const data = branch.look(owner);
  const name = toText(branch, key);
  if (!isDict(data)) branch.fail("Only an object's key can be deleted. For an array, use splice.");
  delete data.fields[name];
}
