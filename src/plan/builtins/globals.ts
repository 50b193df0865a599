import { parseBoundedJson } from "../../protocol/json.ts";
import { type Branch, invoke } from "../branch.ts";
import { fromJson, toEntries, toInteger, toItems, toJson, toNumber, toText } from "../convert.ts";
import { findMember, readMember } from "../members.ts";
import { isDict, isList, isPrimitive, nothing, plain, type Value } from "../values.ts";
import { arrayMethods } from "./arrays.ts";
import { type Builtin, callback, hosted, primitive, type Traits, table } from "./builtin.ts";
import { effects, tool } from "./effects.ts";
import { numberMethods, stringMethods } from "./strings.ts";
import { parseTime } from "./time.ts";

function entriesOf(branch: Branch, value: Value | undefined) {
  if (branch.look(value) == null) branch.fail("Null and undefined have no keys.");
  return toEntries(branch, value);
}

function itemsByLength(branch: Branch, source: Value): Value[] {
  const length = Math.max(toInteger(branch, readMember(branch, source, plain("length"))), 0);
  branch.meter.items(length);
  return Array.from({ length }, (_, index) => readMember(branch, source, plain(index)));
}

const recoding = (recode: (text: string) => string): Builtin => ({
  gives: "primitive",
  run(branch, [value]) {
    const text = toText(branch, value);
    branch.meter.scan(16 * text.length);
    return branch.text(hosted(branch, "The text is malformed.", () => recode(text)));
  },
});

const unaryMath = ["abs", "ceil", "floor", "round", "trunc", "sign", "sqrt", "exp", "log", "log2", "log10"] as const;
const numberTests = ["isFinite", "isInteger", "isNaN"] as const;

const extreme = (pick: (a: number, b: number) => number, start: number) =>
  primitive((branch, args) => args.reduce((best, arg) => pick(best, toNumber(branch, arg)), start));

const functions = table({
  ...Object.fromEntries(effects),
  ...Object.fromEntries(
    unaryMath.map((name) => [`Math.${name}`, primitive((branch, [x]) => Math[name](toNumber(branch, x)))]),
  ),
  ...Object.fromEntries(
    numberTests.map((name) => [`Number.${name}`, primitive((branch, [x]) => Number[name](branch.look(x)))]),
  ),
  "Math.min": extreme(Math.min, Infinity),
  "Math.max": extreme(Math.max, -Infinity),
  "Math.pow": primitive((branch, [base, power]) => toNumber(branch, base) ** toNumber(branch, power)),
  Number: primitive((branch, [value]) => (value ? toNumber(branch, value) : 0)),
  String: primitive((branch, [value]) => (value ? toText(branch, value) : "")),
  Boolean: primitive((branch, [value]) => Boolean(branch.look(value))),
  isNaN: primitive((branch, [value]) => Number.isNaN(toNumber(branch, value))),
  parseInt: primitive((branch, [text, radix]) => Number.parseInt(toText(branch, text), toNumber(branch, radix))),
  parseFloat: primitive((branch, [text]) => Number.parseFloat(toText(branch, text))),
  encodeURIComponent: recoding(encodeURIComponent),
  decodeURIComponent: recoding(decodeURIComponent),

  now: primitive((branch) => {
    branch.depend(branch.world.taints.clock);
    return branch.world.now;
  }),
  "Date.parse": primitive((branch, [text]) => parseTime(toText(branch, text))),
  isoTime: {
    gives: "primitive",
    run(branch, [ms]) {
      const date = new Date(toNumber(branch, ms));
      return branch.text(hosted(branch, "isoTime needs a time in milliseconds.", () => date.toISOString()));
    },
  },

  "Array.isArray": primitive((branch, [value]) => isList(branch.look(value))),
  "Array.from": {
    gives: "copy",
    calls: "arguments",
    *run(branch, [source = nothing, mapper]) {
      const callee = branch.look(mapper) === undefined ? undefined : callback(branch, mapper);
      const items = isDict(branch.look(source)) ? itemsByLength(branch, source) : [...toItems(branch, source)];
      if (callee)
        for (const [index, item] of items.entries()) items[index] = yield* invoke(callee, [item, plain(index)]);
      return branch.list(items);
    },
  },
  "Object.keys": {
    gives: "data",
    run: (branch, [value]) => branch.list(entriesOf(branch, value).map(([key]) => plain(key))),
  },
  "Object.values": {
    gives: "copy",
    run: (branch, [value]) => branch.list(entriesOf(branch, value).map(([, field]) => field)),
  },
  "Object.entries": {
    gives: "tree",
    run: (branch, [value]) =>
      branch.list(entriesOf(branch, value).map(([key, field]) => branch.list([plain(key), field]))),
  },
  "Object.fromEntries": {
    gives: "copy",
    digs: 1,
    run: (branch, [pairs]) =>
      branch.dict(
        toItems(branch, pairs).map((pair) => {
          if (isPrimitive(branch.look(pair))) branch.fail("An entry is an array of a key and a value.");
          return [toText(branch, readMember(branch, pair, plain(0))), readMember(branch, pair, plain(1))];
        }),
      ),
  },
  "Object.hasOwn": primitive((branch, [owner = nothing, key = nothing]) => Boolean(findMember(branch, owner, key))),
  "JSON.parse": {
    gives: "data",
    run(branch, [value, reviver]) {
      if (branch.look(reviver) !== undefined) branch.fail("JSON.parse takes no reviver.");
      const text = toText(branch, value);
      branch.meter.scan(8 * text.length);
      const json = hosted(branch, "The text is not JSON, or is nested too deeply.", () => parseBoundedJson(text));
      return fromJson(branch, json);
    },
  },
  "JSON.stringify": {
    gives: "primitive",
    run(branch, [value, replacer, space]) {
      if (branch.look(replacer) != null) branch.fail("JSON.stringify takes no replacer.");
      const given = branch.look(space);
      const indent = typeof given === "number" ? " ".repeat(Math.min(Math.max(given, 0), 10)) : given;
      const gap = typeof indent === "string" ? indent.slice(0, 10) : "";
      const json = toJson(branch, value, gap.length);
      return json === undefined ? nothing : branch.text(JSON.stringify(json, null, gap));
    },
  },
});

export const toolPrefix = "tools.";

export const findFunction = (name: string): Builtin | undefined =>
  name.startsWith(toolPrefix) ? tool(name.slice(toolPrefix.length)) : functions.get(name);

/** The built-in names that are values. A function is one only if no container or function can pass through it. */
export const constants: ReadonlyMap<string, Value> = new Map([
  ...Object.entries({
    undefined,
    NaN,
    Infinity,
    "Math.PI": Math.PI,
    "Math.E": Math.E,
    "Number.MAX_SAFE_INTEGER": Number.MAX_SAFE_INTEGER,
  }).map(([name, data]) => [name, plain(data)] as const),
  ...[...functions]
    .filter(([, { gives }]) => gives === "primitive")
    .map(([name]) => [name, plain({ type: "native", name })] as const),
]);

/** Every built-in method of this name, whatever it is a method of. */
export const methodsNamed = (name: string): Traits[] =>
  [arrayMethods, stringMethods, numberMethods].flatMap((methods) => methods.get(name) ?? []);

/** The built-in method of this name, bound to the receiver. */
export function findMethod(branch: Branch, receiver: Value, name: string) {
  const bound = <Receiver>(method: Builtin<Receiver> | undefined, to: Receiver) =>
    method && ((args: readonly Value[]) => method.run(branch, args, to));
  const data = branch.look(receiver);
  if (typeof data === "string") return bound(stringMethods.get(name), data);
  if (typeof data === "number") return bound(numberMethods.get(name), data);
  return isList(data) ? bound(arrayMethods.get(name), data) : undefined;
}
