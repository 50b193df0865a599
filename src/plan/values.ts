import { clean, joined, type Provenance } from "../protocol/provenance.ts";
import type { PlanFunction, Position, Site, Variable } from "./syntax.ts";

export type Primitive = undefined | null | boolean | number | string;
export type Data = Primitive | List | Dict | Closure | Native;

/** The provenance of a container's value covers which container it is, and the shape that it was made with. */
export type Value = Readonly<{ data: Data; provenance: Provenance }>;

/** Something that can be changed: a variable's cell or a container. `born` is the step at which it was made. */
export type Place = Readonly<{ site: Site; born: number }>;

export type List = Place & Readonly<{ type: "list"; items: Value[] }>;

/** `fields` has no prototype, so every key is an ordinary one. An error's name and message are not enumerable. */
export type Dict = Place & Readonly<{ type: "dict"; fields: Record<string, Value>; isError: boolean }>;

export type Closure = Readonly<{ type: "closure"; node: PlanFunction; scope: Scope | undefined }>;

/** A built-in that is passed as a value, as in `filter(Boolean)`. */
export type Native = Readonly<{ type: "native"; name: string }>;

/** A cell has no value until its declaration has run. */
export type Cell = Place & { value: Value | undefined };

export type Scope = { readonly cells: Map<Variable, Cell>; readonly parent: Scope | undefined; captured: boolean };

export const plain = (data: Data): Value => ({ data, provenance: clean });
export const nothing = plain(undefined);

export function derived(value: Value, from: Provenance): Value {
  const provenance = joined(value.provenance, from);
  return provenance === value.provenance ? value : { data: value.data, provenance };
}

export const isPrimitive = (data: Data): data is Primitive => typeof data !== "object" || data === null;
export const isList = (data: Data): data is List => !isPrimitive(data) && data.type === "list";
export const isDict = (data: Data): data is Dict => !isPrimitive(data) && data.type === "dict";
export const isCallable = (data: Data): data is Closure | Native =>
  !isPrimitive(data) && (data.type === "closure" || data.type === "native");

/** What a plan can catch. `safeMessage` is made of fixed text and the plan's source alone. */
export class Thrown {
  readonly value: Value;
  readonly position: Position;
  readonly safeMessage: string;

  constructor(value: Value, position: Position, safeMessage: string) {
    this.value = value;
    this.position = position;
    this.safeMessage = safeMessage;
  }
}

/** Ends the run, past every `catch` and `finally`. Its message is made of fixed text and the plan's source alone. */
export class Halt extends Error {}
