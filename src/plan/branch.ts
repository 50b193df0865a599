import { clean, joined, type Provenance } from "../protocol/provenance.ts";
import type { Call, Outcome, RunEvent } from "./calls.ts";
import { bytes, type Meter, within } from "./meter.ts";
import { type Code, type Node, positionOf, type Site } from "./syntax.ts";
import type { Taints } from "./taints.ts";
import {
  type Data,
  type Dict,
  derived,
  isPrimitive,
  type List,
  nothing,
  type Place,
  plain,
  Thrown,
  type Value,
} from "./values.ts";

/** What a task needs the scheduler for. */
export type Request = Readonly<
  | { type: "pause" }
  | { type: "invoke"; callee: Value; args: readonly Value[] }
  | { type: "call"; call: Omit<Call, "index">; resume: (outcome: Outcome) => Value }
  | { type: "parallel"; callees: readonly Value[] }
>;

export type Task<Result = Value> = Generator<Request, Result, Value>;

/** What all the branches of a run share. */
export type World = {
  readonly code: Code;
  readonly meter: Meter;
  readonly taints: Taints;
  readonly events: RunEvent[];
  input: Value;
  now: number;
  phasesEntered: number;
  /** The last step at which a branch put a container or function where another could reach it. */
  sharedUntil: number;
  /** The step at which the present slice ends. */
  pauseAt: number;
};

/**
 * One line of execution: the plan's own, or one that `parallel` started.
 *
 * Provenance follows one rule. Data is got out of a value only by `look`, which makes control depend on that value.
 * The dependence lasts to the end of the node being run, and then passes to the node's result and to all that the node
 * could have changed.
 */
export class Branch {
  readonly world: World;
  readonly meter: Meter;
  /** The innermost node being run: the position of an error, and the site of a new container. */
  node: Node;
  phase: string | null;
  /** How many `try` statements are open. With none, an error ends the run, and so decides nothing within it. */
  tries: number;
  /** The step at which `parallel` started it, if it did. */
  readonly #forkedAt: number | undefined;
  /** What the nodes being run have looked at. */
  #looked: Provenance;
  /** What could have thrown since the outermost `try` began. */
  #doubted = clean;

  constructor(world: World, parent?: Branch) {
    this.world = world;
    this.meter = world.meter;
    this.node = parent?.node ?? world.code.program;
    this.phase = parent?.phase ?? null;
    this.tries = parent?.tries ?? 0;
    this.#forkedAt = parent && world.meter.steps;
    this.#looked = parent?.control ?? clean;
  }

  /** All that had a say in the branch being where it is. */
  get control(): Provenance {
    return joined(this.#looked, this.#doubted);
  }

  depend(on: Provenance): void {
    this.#looked = joined(this.#looked, on);
  }

  look(value: Value = nothing): Data {
    this.depend(value.provenance);
    return value.data;
  }

  itemsOf(list: List): Value[] {
    this.depend(this.world.taints.of(list));
    return list.items;
  }

  fieldsOf(dict: Dict): Record<string, Value> {
    this.depend(this.world.taints.of(dict));
    return dict.fields;
  }

  /** Runs a node. `finish` gives the result its share of what the node looked at. */
  *run<Result>(node: Node, task: Task<Result>, finish: (result: Result, from: Provenance) => Result): Task<Result> {
    const outer = this.node;
    const before = this.#looked;
    this.node = node;
    this.meter.work(1);
    this.meter.allocate(bytes.node);
    if (this.meter.steps >= this.world.pauseAt) yield { type: "pause" };
    try {
      const result = finish(yield* task, this.#looked);
      this.#leave(node, outer, before);
      return result;
    } catch (error) {
      if (error instanceof Thrown) this.#leave(node, outer, before);
      throw error;
    }
  }

  #leave(node: Node, outer: Node, before: Provenance): void {
    if (this.#looked !== before) {
      this.world.taints.addWritesOf(node, this.#looked);
      this.doubt(this.#looked);
      if (!this.world.code.leavable.has(node)) this.#looked = before;
    }
    this.meter.release(bytes.node);
    this.node = outer;
  }

  /** Computes something that changes nothing and decides nothing yet, so what it looks at is only handed back. */
  aside<Result>(compute: () => Result): [Result, Provenance] {
    const before = this.#looked;
    const result = compute();
    const looked = this.#looked;
    this.#looked = before;
    return [result, looked];
  }

  /** Notes that an error could have been thrown here on account of this. */
  doubt(on: Provenance): void {
    if (this.tries > 0) this.#doubted = joined(this.#doubted, on);
    // Other branches go on after this one has failed, and can see what it left undone.
    if (this.#forkedAt !== undefined && on !== clean) this.world.taints.add("clock", on);
  }

  /** Notes that these are being put in a place, through which other branches may come to share them. */
  store(place: Place, values: readonly Value[]): void {
    if (this.#forkedAt === undefined || values.every(({ data }) => isPrimitive(data))) return;
    if (place.born <= Math.max(this.#forkedAt, this.world.sharedUntil)) this.world.sharedUntil = this.meter.steps;
  }

  /** Runs the guarded part of a `try`. Any handler may throw in turn, so doubt lasts until the outermost one ends. */
  *guard<Result>(task: Task<Result>): Task<Result> {
    this.tries++;
    try {
      return yield* task;
    } finally {
      this.depend(this.#doubted);
      if (--this.tries === 0) this.#doubted = clean;
    }
  }

  text(text: string): Value {
    this.meter.text(text.length);
    return plain(text);
  }

  list(items: Value[], site: Site = this.node): Value {
    this.meter.allocate(bytes.container);
    this.meter.items(items.length);
    return plain({ type: "list", items, site, born: this.meter.steps });
  }

  dict(entries: Iterable<readonly [string, Value]>, site: Site = this.node): Value {
    const dict = this.#emptyDict(site, false);
    for (const [key, value] of entries) this.setField(dict, key, value);
    return plain(dict);
  }

  setField({ fields }: Dict, key: string, value: Value): void {
    this.meter.work(1);
    this.meter.scan(key.length);
    within("planKeyCharsMax", key.length, "characters in a key");
    if (!(key in fields)) this.meter.allocate(bytes.field + key.length * bytes.char);
    fields[key] = value;
  }

  error(name: string, message: Value): Value {
    const error = this.#emptyDict("error", true);
    const hidden = (value: Value) => ({ value, writable: true, configurable: true });
    this.meter.allocate(2 * bytes.field);
    Object.defineProperties(error.fields, { name: hidden(plain(name)), message: hidden(message) });
    return plain(error);
  }

  #emptyDict(site: Site, isError: boolean): Dict {
    this.meter.allocate(bytes.container);
    return { type: "dict", fields: Object.create(null), isError, site, born: this.meter.steps };
  }

  raise(value: Value, safeMessage: string): never {
    throw new Thrown(derived(value, this.control), positionOf(this.node), safeMessage);
  }

  /** Throws an error that the plan can catch. The message must quote no value. */
  fail(message: string, name = "TypeError"): never {
    this.raise(this.error(name, plain(message)), `${name}: ${message}`);
  }
}

/** Calls a function. The scheduler keeps the stack of calls, so that recursion does not use the host's. */
export function* invoke(callee: Value, args: readonly Value[]): Task {
  return yield { type: "invoke", callee, args };
}
