import assert from "node:assert";
import type { ForOfStatement, ForStatement, SwitchStatement, TryStatement } from "acorn";
import type { Branch, Task } from "./branch.ts";
import { resultOf } from "./builtins/builtin.ts";
import { findFunction } from "./builtins/globals.ts";
import { toItems } from "./convert.ts";
import { bind, bindAll, evaluate } from "./expressions.ts";
import { strictlyEqual } from "./operators.ts";
import { closure, type MaybeScope, openScope, readVariable, writeVariable } from "./scopes.ts";
import { literalText, type Node } from "./syntax.ts";
import { type Closure, derived, isCallable, isList, type Native, nothing, Thrown, type Value } from "./values.ts";

/** How a statement ended: by a jump, with the value that it returns, or by reaching its end. */
type Completion = "break" | "continue" | Value | undefined;

const execute = (branch: Branch, node: Node, scope: MaybeScope): Task<Completion> =>
  branch.run(node, perform(branch, node, scope), (completion) => completion);

const returned = (completion: Completion) => (typeof completion === "object" ? completion : undefined);

/** The whole plan, or a function's body. */
function* body(branch: Branch, node: Node, scope: MaybeScope): Task {
  if (node.type !== "Program" && node.type !== "BlockStatement") return yield* evaluate(branch, node, scope);
  return returned(yield* perform(branch, node, scope)) ?? nothing;
}

export function runProgram(branch: Branch): Task {
  const { program } = branch.world.code;
  return branch.run(program, body(branch, program, undefined), derived);
}

export function runFunction(branch: Branch, callee: Value, args: readonly Value[]): Task {
  const data = branch.look(callee);
  assert(isCallable(data));
  return branch.run(data.type === "closure" ? data.node : branch.node, enter(branch, data, args), derived);
}

function* enter(branch: Branch, callee: Closure | Native, args: readonly Value[]): Task {
  branch.meter.work(2);
  if (callee.type === "native") {
    const builtin = findFunction(callee.name);
    assert(builtin);
    return yield* resultOf(builtin.run(branch, args, undefined));
  }
  const scope = openScope(branch, callee.node, callee.scope);
  yield* bindAll(branch, callee.node.params, () => args, scope);
  return yield* body(branch, callee.node.body, scope);
}

function* perform(branch: Branch, node: Node, scope: MaybeScope): Task<Completion> {
  switch (node.type) {
    case "Program":
    case "BlockStatement":
      return yield* sequence(branch, node.body, openBlock(branch, node, node.body, scope));
    case "EmptyStatement":
    case "FunctionDeclaration":
      return undefined;
    case "ExpressionStatement":
      yield* evaluate(branch, node.expression, scope);
      return undefined;
    case "VariableDeclaration":
      for (const { id, init } of node.declarations) {
        yield* bind(branch, id, init ? yield* evaluate(branch, init, scope) : nothing, scope);
      }
      return undefined;
    case "IfStatement": {
      const chosen = branch.look(yield* evaluate(branch, node.test, scope)) ? node.consequent : node.alternate;
      return chosen ? yield* execute(branch, chosen, scope) : undefined;
    }
    case "SwitchStatement":
      return yield* choose(branch, node, scope);
    case "WhileStatement":
    case "DoWhileStatement":
      for (let tests = node.type === "WhileStatement"; ; tests = true) {
        if (tests && !branch.look(yield* evaluate(branch, node.test, scope))) return undefined;
        const completion = yield* execute(branch, node.body, scope);
        if (endsLoop(completion)) return returned(completion);
      }
    case "ForStatement":
      return yield* count(branch, node, scope);
    case "ForOfStatement":
      return yield* iterate(branch, node, scope);
    case "BreakStatement":
      return "break";
    case "ContinueStatement":
      return "continue";
    case "ReturnStatement":
      return derived(node.argument ? yield* evaluate(branch, node.argument, scope) : nothing, branch.control);
    case "ThrowStatement": {
      const { argument } = node;
      const written = literalText(argument.type === "NewExpression" ? argument.arguments[0] : argument);
      const safeMessage = written ?? "The plan threw an error whose text depends on untrusted content.";
      return branch.raise(yield* evaluate(branch, argument, scope), safeMessage);
    }
    case "TryStatement":
      return yield* attempt(branch, node, scope);
    default:
      assert.fail(`validation let ${node.type} pass`);
  }
}

const endsLoop = (completion: Completion) => completion !== undefined && completion !== "continue";

/** A declared function can be called from the start of its block. */
function openBlock(branch: Branch, node: Node, statements: readonly Node[], outer: MaybeScope): MaybeScope {
  const scope = openScope(branch, node, outer);
  branch.meter.work(statements.length >> 4);
  for (const statement of statements) {
    if (statement.type === "FunctionDeclaration" && statement.id) {
      writeVariable(branch, statement.id, scope, closure(branch, statement, scope));
    }
  }
  return scope;
}

function* sequence(branch: Branch, statements: readonly Node[], scope: MaybeScope): Task<Completion> {
  for (const statement of statements) {
    const completion = yield* execute(branch, statement, scope);
    if (completion) return completion;
  }
  return undefined;
}

function* choose(branch: Branch, node: SwitchStatement, outer: MaybeScope): Task<Completion> {
  const subject = yield* evaluate(branch, node.discriminant, outer);
  const statementsFrom = (start: number) => node.cases.slice(start).flatMap(({ consequent }) => consequent);
  branch.meter.work(node.cases.length >> 2);
  const scope = openBlock(branch, node, statementsFrom(0), outer);
  let start = node.cases.findIndex(({ test }) => !test);
  for (const [index, { test }] of node.cases.entries()) {
    if (test && strictlyEqual(branch, subject, yield* evaluate(branch, test, scope))) {
      start = index;
      break;
    }
  }
  const completion = start < 0 ? undefined : yield* sequence(branch, statementsFrom(start), scope);
  return completion === "break" ? undefined : completion;
}

function* count(branch: Branch, node: ForStatement, outer: MaybeScope): Task<Completion> {
  let scope = openScope(branch, node, outer);
  // Each round has variables of its own, for the functions that are made in it.
  const renew = () => {
    const last = scope;
    scope = openScope(branch, node, outer);
    for (const variable of branch.world.code.scopes.get(node) ?? []) {
      writeVariable(branch, variable, scope, readVariable(branch, variable, last));
    }
  };
  if (node.init) yield* (node.init.type === "VariableDeclaration" ? execute : evaluate)(branch, node.init, scope);
  renew();
  while (!node.test || branch.look(yield* evaluate(branch, node.test, scope))) {
    const completion = yield* execute(branch, node.body, scope);
    if (endsLoop(completion)) return returned(completion);
    renew();
    if (node.update) yield* evaluate(branch, node.update, scope);
  }
  return undefined;
}

function* iterate(branch: Branch, node: ForOfStatement, outer: MaybeScope): Task<Completion> {
  const source = yield* evaluate(branch, node.right, openScope(branch, node, outer));
  const pattern = node.left.type === "VariableDeclaration" ? node.left.declarations[0]?.id : node.left;
  assert(pattern);
  const items = toItems(branch, source);
  for (let index = 0; ; index++) {
    // The body may change an array, or be such that it could have.
    const item = (isList(source.data) ? branch.itemsOf(source.data) : items)[index];
    if (!item) return undefined;
    const scope = openScope(branch, node, outer);
    yield* bind(branch, pattern, item, scope);
    const completion = yield* execute(branch, node.body, scope);
    if (endsLoop(completion)) return returned(completion);
  }
}

function* caught<Result>(task: Task<Result>): Task<Result | Thrown> {
  try {
    return yield* task;
  } catch (error) {
    if (error instanceof Thrown) return error;
    throw error;
  }
}

function* handled(branch: Branch, { block, handler }: TryStatement, outer: MaybeScope): Task<Completion> {
  const ending = yield* caught(execute(branch, block, outer));
  if (!(ending instanceof Thrown)) return ending;
  if (!handler) throw ending;
  const scope = openScope(branch, handler, outer);
  if (handler.param) yield* bind(branch, handler.param, ending.value, scope);
  return yield* execute(branch, handler.body, scope);
}

function* attempt(branch: Branch, node: TryStatement, scope: MaybeScope): Task<Completion> {
  const ending = yield* caught(branch.guard(handled(branch, node, scope)));
  const overriding = node.finalizer ? yield* execute(branch, node.finalizer, scope) : undefined;
  if (overriding) return overriding;
  if (ending instanceof Thrown) throw ending;
  return ending;
}
