import { limits } from "../../protocol/limits.ts";
import { type Branch, invoke, type Task } from "../branch.ts";
import { concatenate, toInteger, toNumber, toText } from "../convert.ts";
import { within } from "../meter.ts";
import { isCallable, nothing, plain, type Value } from "../values.ts";
import { type Builtin, hosted, primitive, table } from "./builtin.ts";

/** A method whose result is at most a few times as long as the string, and so may be charged once it is made. */
const making = (make: (text: string, branch: Branch, args: readonly Value[]) => string | undefined) =>
  primitive<string>((branch, args, text) => {
    const made = make(text, branch, args);
    branch.meter.text(made?.length ?? 0);
    return made;
  });

const trimming = (method: "trim" | "trimStart" | "trimEnd") =>
  making((text, branch) => {
    branch.meter.scan(text.length);
    return text[method]();
  });

/** The host searches forwards in linear time for a short needle only, and backwards never. */
function needleFor(branch: Branch, text: string, value: Value | undefined, backwards = false): string {
  const needle = toText(branch, value);
  branch.meter.scan(text.length * (backwards || needle.length > 250 ? needle.length : 1));
  return needle;
}

const searching = (method: "includes" | "indexOf" | "lastIndexOf") =>
  primitive<string>((branch, [needle, from], text) =>
    text[method](needleFor(branch, text, needle, method === "lastIndexOf"), toNumber(branch, from)),
  );

const padding = (method: "padStart" | "padEnd") =>
  primitive<string>((branch, [width, filler], text) => {
    const length = Math.max(toInteger(branch, width), text.length);
    branch.meter.text(length);
    return text[method](length, branch.look(filler) === undefined ? " " : toText(branch, filler));
  });

/** Fills in `$$`, `$&`, `` $` `` and `$'`. */
function substitute(branch: Branch, template: string, text: string, start: number, end: number): string {
  if (!template.includes("$")) return template;
  branch.meter.items(template.length);
  const meanings = { $: "$", "&": text.slice(start, end), "`": text.slice(0, start), "'": text.slice(end) };
  const parts = template.split(/\$([$&`'])/);
  return concatenate(
    branch,
    parts.map((part, index) => (index % 2 ? meanings[part as keyof typeof meanings] : part)),
  );
}

const replacing = (all: boolean): Builtin<string> => ({
  gives: "primitive",
  calls: "arguments",
  *run(branch, [pattern, replacement = nothing], text): Task {
    const needle = needleFor(branch, text, pattern);
    const template = isCallable(branch.look(replacement)) ? undefined : toText(branch, replacement);
    const parts: string[] = [];
    let end = 0;
    for (let start = text.indexOf(needle); start >= 0; ) {
      branch.meter.items(2, parts.length / 2);
      branch.meter.scan(template?.length ?? 0);
      parts.push(text.slice(end, start));
      end = start + needle.length;
      parts.push(
        template === undefined
          ? toText(branch, yield* invoke(replacement, [needle, start, text].map(plain)))
          : substitute(branch, template, text, start, end),
      );
      start = all && start < text.length ? text.indexOf(needle, Math.max(end, start + 1)) : -1;
    }
    return plain(concatenate(branch, [...parts, text.slice(end)]));
  },
});

export const stringMethods = table<string>({
  at: making((text, branch, [index]) => text.at(toInteger(branch, index))),
  charAt: making((text, branch, [index]) => text.charAt(toInteger(branch, index))),
  charCodeAt: primitive((branch, [index], text) => text.charCodeAt(toInteger(branch, index))),
  slice: making((text, branch, [start, end]) => text.slice(toInteger(branch, start), toInteger(branch, end, Infinity))),
  substring: making((text, branch, [start, end]) =>
    text.substring(toInteger(branch, start), toInteger(branch, end, Infinity)),
  ),
  toLowerCase: making((text) => text.toLowerCase()),
  toUpperCase: making((text) => text.toUpperCase()),
  toString: primitive((_branch, _args, text: string) => text),
  trim: trimming("trim"),
  trimStart: trimming("trimStart"),
  trimEnd: trimming("trimEnd"),
  includes: searching("includes"),
  indexOf: searching("indexOf"),
  lastIndexOf: searching("lastIndexOf"),
  startsWith: primitive((branch, [start, at], text) => text.startsWith(toText(branch, start), toInteger(branch, at))),
  endsWith: primitive((branch, [end, at], text) => text.endsWith(toText(branch, end), toInteger(branch, at, Infinity))),
  padStart: padding("padStart"),
  padEnd: padding("padEnd"),
  replace: replacing(false),
  replaceAll: replacing(true),
  concat: primitive((branch, args, text) => concatenate(branch, [text, ...args.map((arg) => toText(branch, arg))])),
  localeCompare: primitive((branch, [other, ...options], text) => {
    if (options.length > 0) branch.fail("localeCompare takes no locale or options.");
    const against = toText(branch, other);
    const longest = Math.max(text.length, against.length);
    within("planKeyCharsMax", longest, "characters in a key to sort by");
    // Collating a run of combining marks takes quadratic time.
    branch.meter.scan(8 * longest + longest ** 2 / 8);
    return text.localeCompare(against, "en");
  }),
  repeat: primitive((branch, [times], text) => {
    const count = toInteger(branch, times);
    if (count < 0 || count === Infinity) branch.fail("repeat needs a finite count that is not negative.", "RangeError");
    branch.meter.text(text.length * count);
    return text.repeat(count);
  }),
  split: {
    gives: "data",
    run(branch, [separator, limit], text) {
      const most = branch.look(limit) === undefined ? Infinity : toNumber(branch, limit) >>> 0;
      if (branch.look(separator) === undefined) return branch.list([plain(text)].slice(0, most));
      branch.meter.text(text.length);
      const parts = text.split(needleFor(branch, text, separator), Math.min(most, limits.planItemsMax + 1));
      return branch.list(parts.map(plain));
    },
  },
});

const formatting = (method: "toFixed" | "toString", absent: number): Builtin<number> => ({
  gives: "primitive",
  run(branch, [argument], number) {
    const given = toInteger(branch, argument, absent);
    return branch.text(hosted(branch, `The argument of ${method} is out of range.`, () => number[method](given)));
  },
});

export const numberMethods = table<number>({ toFixed: formatting("toFixed", 0), toString: formatting("toString", 10) });
