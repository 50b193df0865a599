import type { Branch, Task } from "../branch.ts";
import { isCallable, nothing, type Primitive, plain, type Value } from "../values.ts";

/** How containers and functions pass through a built-in. Provenance is sound only if this leaves nothing out. */
export type Traits = Readonly<{
  /**
   * A `part` is an argument, an item of the receiver or of an argument, or a callback's result. A `copy` is a new
   * container of parts, a `tree` may have new containers within, and `data` is a tree with no parts in it.
   */
  gives: "primitive" | "receiver" | "part" | "copy" | "tree" | "data";
  /** Its parts are its callbacks' results alone. */
  onlyResults?: true;
  /** How many levels of arrays further down it takes parts from. */
  digs?: number;
  /** It changes its receiver, and may store its arguments there. */
  mutates?: true;
  /** It calls the functions that are its arguments, or those that its arguments hold. */
  calls?: "arguments" | "items";
  effect?: true;
}>;

export type Builtin<Receiver = undefined> = Traits &
  Readonly<{ run: (branch: Branch, args: readonly Value[], receiver: Receiver) => Value | Task }>;

export const table = <Receiver = undefined>(
  builtins: Record<string, Builtin<Receiver>>,
): ReadonlyMap<string, Builtin<Receiver>> => new Map(Object.entries(builtins));

export const primitive = <Receiver = undefined>(
  compute: (branch: Branch, args: readonly Value[], receiver: Receiver) => Primitive,
): Builtin<Receiver> => ({ gives: "primitive", run: (...given) => plain(compute(...given)) });

export function* resultOf(started: Value | Task): Task {
  return "data" in started ? started : yield* started;
}

export function callback(branch: Branch, value: Value = nothing): Value {
  if (!isCallable(branch.look(value))) branch.fail("A function was expected as the argument.");
  return value;
}

/** Runs one of the host's functions on primitives. Its own message could quote them, so it is replaced. */
export function hosted<Result>(branch: Branch, message: string, compute: () => Result): Result {
  try {
    return compute();
  } catch (error) {
    if (error instanceof RangeError || error instanceof URIError || error instanceof SyntaxError) {
      branch.fail(message, error.name);
    }
    throw error;
  }
}
