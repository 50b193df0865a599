import assert from "node:assert";
import type { Identifier } from "acorn";
import type { Branch } from "./branch.ts";
import { bytes } from "./meter.ts";
import type { Node, PlanFunction } from "./syntax.ts";
import { type Cell, derived, Halt, plain, type Scope, type Value } from "./values.ts";

export type MaybeScope = Scope | undefined;

export function openScope(branch: Branch, node: Node, parent: MaybeScope): MaybeScope {
  const variables = branch.world.code.scopes.get(node);
  if (!variables) return parent;
  branch.meter.work(variables.length);
  const born = branch.meter.steps;
  return { cells: new Map(variables.map((site) => [site, { site, born, value: undefined }])), parent, captured: false };
}

function cellOf(branch: Branch, name: Identifier, innermost: MaybeScope): Cell {
  const variable = branch.world.code.variables.get(name);
  for (let scope = innermost; scope && variable; scope = scope.parent) {
    const cell = scope.cells.get(variable);
    if (cell) return cell;
  }
  assert.fail(`${name.name} was resolved, but is in no scope`);
}

/** This cannot be caught, or a plan could learn unmarked whether a declaration was reached. */
function tooEarly({ name }: Identifier): never {
  throw new Halt(`\`${name}\` is used before its declaration.`);
}

export function readVariable(branch: Branch, name: Identifier, scope: MaybeScope): Value {
  const cell = cellOf(branch, name, scope);
  return derived(cell.value ?? tooEarly(name), branch.world.taints.of(cell));
}

export function writeVariable(branch: Branch, name: Identifier, scope: MaybeScope, value: Value): void {
  const cell = cellOf(branch, name, scope);
  if (!cell.value && cell.site !== name) tooEarly(name);
  branch.store(cell, [value]);
  cell.value = derived(value, branch.control);
}

/** A scope costs memory only once a function holds on to it. */
export function closure(branch: Branch, node: PlanFunction, innermost: MaybeScope): Value {
  branch.meter.allocate(bytes.container);
  for (let scope = innermost; scope && !scope.captured; scope = scope.parent) {
    scope.captured = true;
    branch.meter.allocate(bytes.container + scope.cells.size * bytes.field);
  }
  return plain({ type: "closure", node, scope: innermost });
}
