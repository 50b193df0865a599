import { type Branch, invoke, type Task } from "../branch.ts";
import { joinItems, toInteger, toNumber, toText } from "../convert.ts";
import { Walk, within } from "../meter.ts";
import { strictlyEqual } from "../operators.ts";
import { isList, type List, nothing, plain, type Value } from "../values.ts";
import { type Builtin, callback, primitive, type Traits, table } from "./builtin.ts";

type Method = Builtin<List>;

/** Moving items within an array is far cheaper than making them. */
const itemsMovedPerStep = 256;

/** Calls back for each item until `stops`. The callback may change the array, so it is looked at afresh each time. */
function* visit(
  branch: Branch,
  list: List,
  given: Value | undefined,
  stops: (result: Value, item: Value, index: number) => unknown,
  { backwards = false, keepsLength = false } = {},
): Task<void> {
  const callee = callback(branch, given);
  const { length } = branch.itemsOf(list);
  for (let count = 0; count < length; count++) {
    const index = backwards ? length - 1 - count : count;
    const item = branch.itemsOf(list)[index] ?? (keepsLength ? nothing : undefined);
    if (item && stops(yield* invoke(callee, [item, plain(index), plain(list)]), item, index)) return;
  }
}

/** Gives `answer` of the first item for which the callback's result is `wanted`. */
const finding = (
  gives: Traits["gives"],
  answer: (found?: { item: Value; index: number }) => Value,
  { wanted = true, backwards = false, keepsLength = true } = {},
): Method => ({
  gives,
  calls: "arguments",
  *run(branch, [callee], list) {
    let found: Parameters<typeof answer>[0];
    const stops = (result: Value, item: Value, index: number) => {
      if (Boolean(branch.look(result)) === wanted) found = { item, index };
      return found;
    };
    yield* visit(branch, list, callee, stops, { backwards, keepsLength });
    return answer(found);
  },
});

/** Every call is made before any result is looked at, so that one call's result has no say in the next. */
const collecting = (
  traits: Traits,
  finish: (branch: Branch, visited: { result: Value; item: Value }[]) => Value,
): Method => ({
  ...traits,
  calls: "arguments",
  *run(branch, [callee], list) {
    const visited: { result: Value; item: Value }[] = [];
    yield* visit(branch, list, callee, (result, item) => void visited.push({ result, item }));
    return finish(branch, visited);
  },
});

function flatten(branch: Branch, outermost: readonly Value[], levels: number): Value[] {
  const flat: Value[] = [];
  const walk = new Walk();
  const add = (items: readonly Value[], depth: number) => {
    branch.meter.work(items.length);
    for (const item of items) {
      const data = depth < levels ? branch.look(item) : undefined;
      if (isList(data)) {
        walk.visit(depth);
        add(branch.itemsOf(data), depth + 1);
      } else within("planItemsMax", flat.push(item), "items in an array");
    }
  };
  add(outermost, 0);
  return flat;
}

function* inOrder(branch: Branch, a: Value, b: Value, comparator: Value | undefined): Task<boolean> {
  if (comparator) return !(toNumber(branch, yield* invoke(comparator, [b, a])) < 0);
  branch.meter.work(1);
  if (branch.meter.steps >= branch.world.pauseAt) yield { type: "pause" };
  return toText(branch, a) <= toText(branch, b);
}

function* mergeSort(branch: Branch, items: Value[], comparator: Value | undefined): Task<Value[]> {
  if (items.length < 2) return items;
  const left = yield* mergeSort(branch, items.slice(0, items.length >> 1), comparator);
  const right = yield* mergeSort(branch, items.slice(items.length >> 1), comparator);
  const merged: Value[] = [];
  let [l, r] = [0, 0];
  for (let a = left[l], b = right[r]; a && b; a = left[l], b = right[r]) {
    const takesLeft = yield* inOrder(branch, a, b, comparator);
    merged.push(takesLeft ? a : b);
    if (takesLeft) l++;
    else r++;
  }
  return merged.concat(left.slice(l), right.slice(r));
}

function* sorted(branch: Branch, list: List, given: Value | undefined): Task<Value[]> {
  const comparator = branch.look(given) === undefined ? undefined : callback(branch, given);
  const items = branch.itemsOf(list);
  branch.meter.items(items.length);
  const absent = items.filter((item) => branch.look(item) === undefined);
  const present = items.filter((item) => item.data !== undefined);
  return (yield* mergeSort(branch, present, comparator)).concat(absent);
}

/** Where a position that may count from the end falls. */
const clamp = (index: number, length: number) => (index < 0 ? Math.max(length + index, 0) : Math.min(index, length));

function splice(branch: Branch, list: List, start: number, count: number, added: readonly Value[]): Value[] {
  const items = branch.itemsOf(list);
  const tail = items.splice(start);
  const removed = tail.splice(0, count);
  branch.meter.work((tail.length + removed.length) / 16);
  branch.meter.items(added.length, items.length + added.length + tail.length);
  branch.store(list, added);
  for (const item of added) items.push(item);
  for (const item of tail) items.push(item);
  return removed;
}

function indexWhere(branch: Branch, list: List, from: number, step: 1 | -1, matches: (item: Value) => boolean): number {
  const items = branch.itemsOf(list);
  for (let index = from, item = items[index]; item; index += step, item = items[index]) {
    branch.meter.work(1);
    if (matches(item)) return index;
  }
  return -1;
}

const forwards = (branch: Branch, list: List, from: Value | undefined, matches: (item: Value) => boolean) =>
  indexWhere(branch, list, clamp(toInteger(branch, from), list.items.length), 1, matches);

const adding = (at: (list: List) => number): Method => ({
  gives: "primitive",
  mutates: true,
  run(branch, args, list) {
    splice(branch, list, at(list), 0, args);
    return plain(list.items.length);
  },
});

const itemOf = (found?: { item: Value }) => found?.item ?? nothing;
const indexOf = (found?: { index: number }) => plain(found?.index ?? -1);
const resultsOf = (visited: { result: Value }[]) => visited.map(({ result }) => result);

export const arrayMethods = table<List>({
  at: { gives: "part", run: (branch, [index], list) => branch.itemsOf(list).at(toInteger(branch, index)) ?? nothing },
  slice: {
    gives: "copy",
    run: (branch, [start, end], list) =>
      branch.list(branch.itemsOf(list).slice(toInteger(branch, start), toInteger(branch, end, Infinity))),
  },
  concat: { gives: "copy", run: (branch, args, list) => branch.list(flatten(branch, [plain(list), ...args], 1)) },
  flat: {
    gives: "copy",
    digs: Infinity,
    run: (branch, [levels], list) => branch.list(flatten(branch, branch.itemsOf(list), toInteger(branch, levels, 1))),
  },
  entries: {
    gives: "tree",
    run: (branch, _args, list) =>
      branch.list(branch.itemsOf(list).map((item, index) => branch.list([plain(index), item]))),
  },
  join: primitive((branch, [separator], list) =>
    joinItems(branch, list, branch.look(separator) === undefined ? "," : toText(branch, separator)),
  ),
  toString: primitive((branch, _args, list: List) => joinItems(branch, list, ",")),
  indexOf: primitive((branch, [wanted, from], list) =>
    forwards(branch, list, from, (item) => strictlyEqual(branch, item, wanted)),
  ),
  includes: primitive((branch, [wanted, from], list) => {
    const matches = (item: Value) => strictlyEqual(branch, item, wanted) || Object.is(item.data, wanted?.data);
    return forwards(branch, list, from, matches) >= 0;
  }),
  lastIndexOf: primitive((branch, [wanted, from], list) => {
    const { length } = list.items;
    const given = from ? toInteger(branch, from) : -1;
    const start = given < 0 ? length + given : Math.min(given, length - 1);
    return indexWhere(branch, list, start, -1, (item) => strictlyEqual(branch, item, wanted));
  }),

  forEach: collecting({ gives: "primitive" }, () => nothing),
  map: collecting({ gives: "copy", onlyResults: true }, (branch, visited) => branch.list(resultsOf(visited))),
  flatMap: collecting({ gives: "copy", onlyResults: true, digs: 1 }, (branch, visited) =>
    branch.list(flatten(branch, resultsOf(visited), 1)),
  ),
  filter: collecting({ gives: "copy" }, (branch, visited) =>
    branch.list(visited.filter(({ result }) => branch.look(result)).map(itemOf)),
  ),
  find: finding("part", itemOf),
  findLast: finding("part", itemOf, { backwards: true }),
  findIndex: finding("primitive", indexOf),
  findLastIndex: finding("primitive", indexOf, { backwards: true }),
  some: finding("primitive", (found) => plain(Boolean(found)), { keepsLength: false }),
  every: finding("primitive", (found) => plain(!found), { wanted: false, keepsLength: false }),
  reduce: {
    gives: "part",
    calls: "arguments",
    *run(branch, [given, initial], list) {
      const callee = callback(branch, given);
      const { length } = branch.itemsOf(list);
      let total = initial ?? list.items[0] ?? branch.fail("reduce needs an initial value for an empty array.");
      for (let index = initial ? 0 : 1; index < length; index++) {
        const item = branch.itemsOf(list)[index];
        if (item) total = yield* invoke(callee, [total, item, plain(index), plain(list)]);
      }
      return total;
    },
  },
  toSorted: {
    gives: "copy",
    calls: "arguments",
    *run(branch, [comparator], list) {
      return branch.list(yield* sorted(branch, list, comparator));
    },
  },
  toReversed: { gives: "copy", run: (branch, _args, list) => branch.list(branch.itemsOf(list).toReversed()) },

  push: adding(({ items }) => items.length),
  unshift: adding(() => 0),
  pop: { gives: "part", mutates: true, run: (branch, _args, list) => branch.itemsOf(list).pop() ?? nothing },
  shift: {
    gives: "part",
    mutates: true,
    run(branch, _args, list) {
      branch.meter.work(list.items.length / itemsMovedPerStep);
      return branch.itemsOf(list).shift() ?? nothing;
    },
  },
  splice: {
    gives: "copy",
    mutates: true,
    run(branch, [start, count, ...added], list) {
      const from = clamp(toInteger(branch, start), list.items.length);
      return branch.list(splice(branch, list, from, start && !count ? Infinity : toInteger(branch, count), added));
    },
  },
  fill: {
    gives: "receiver",
    mutates: true,
    run(branch, [value = nothing, start, end], list) {
      branch.meter.work(list.items.length / 16);
      branch.store(list, [value]);
      branch.itemsOf(list).fill(value, toInteger(branch, start), toInteger(branch, end, Infinity));
      return plain(list);
    },
  },
  reverse: {
    gives: "receiver",
    mutates: true,
    run(branch, _args, list) {
      branch.meter.work(list.items.length / 16);
      branch.itemsOf(list).reverse();
      return plain(list);
    },
  },
  sort: {
    gives: "receiver",
    mutates: true,
    calls: "arguments",
    *run(branch, [comparator], list) {
      const items = yield* sorted(branch, list, comparator);
      splice(branch, list, 0, items.length, items);
      return plain(list);
    },
  },
});
