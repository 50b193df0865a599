import assert from "node:assert";
import type {
  AssignmentExpression,
  AssignmentProperty,
  CallExpression,
  MemberExpression,
  ObjectExpression,
  Property,
} from "acorn";
import { clean, joined, type Provenance } from "../protocol/provenance.ts";
import { type Branch, invoke, type Task } from "./branch.ts";
import { resultOf } from "./builtins/builtin.ts";
import { constants, findFunction, findMethod } from "./builtins/globals.ts";
import { concatenate, toEntries, toItems, toNumber, toText } from "./convert.ts";
import { deleteMember, readMember, writeMember } from "./members.ts";
import { within } from "./meter.ts";
import { binaryOperators, shortCircuits, unaryOperators } from "./operators.ts";
import { closure, type MaybeScope, openScope, readVariable, writeVariable } from "./scopes.ts";
import { type Node, writtenKey } from "./syntax.ts";
import { type Data, derived, isCallable, isDict, nothing, type Primitive, plain, type Value } from "./values.ts";

export const evaluate = (branch: Branch, node: Node, scope: MaybeScope): Task =>
  branch.run(node, compute(branch, node, scope), derived);

/** Stands for the rest of an optional chain that was cut short. It never leaves the chain. */
const skipped: Data = { type: "native", name: "skipped" };

const known = <Found>(found: Found | undefined): Found => found ?? assert.fail("validation let an unknown name pass");

/** An operation that cannot throw, so that control need not depend on its operands. */
function total(branch: Branch, operate: () => Data): Value {
  const [data, provenance] = branch.aside(operate);
  return { data, provenance };
}

/** An operation that may throw, and after which more operands are evaluated. Only a `try` makes those depend on it. */
function partial<Result>(branch: Branch, operate: () => Result): [Result, Provenance] {
  const [result, provenance] = branch.aside(operate);
  branch.doubt(provenance);
  return [result, provenance];
}

function* compute(branch: Branch, node: Node, scope: MaybeScope): Task {
  const global = branch.world.code.globals.get(node);
  if (global) return global === "input" ? branch.world.input : known(constants.get(global));
  switch (node.type) {
    case "Literal":
      return plain(node.value as Primitive);
    case "Identifier":
      return readVariable(branch, node, scope);
    case "TemplateLiteral": {
      const parts: Value[] = [];
      for (const [index, { value }] of node.quasis.entries()) {
        const expression = node.expressions[index];
        const inserted = expression ? yield* evaluate(branch, expression, scope) : plain("");
        parts.push(
          plain(value.cooked),
          total(branch, () => toText(branch, inserted)),
        );
      }
      const texts = () => parts.map((part) => toText(branch, part));
      return total(branch, () => concatenate(branch, texts()));
    }
    case "ArrayExpression": {
      const [items, shape] = yield* evaluateAll(branch, node.elements, scope);
      return derived(branch.list(items), shape);
    }
    case "ObjectExpression":
      return yield* object(branch, node, scope);
    case "ArrowFunctionExpression":
      return closure(branch, node, scope);
    case "FunctionExpression": {
      if (!node.id) return closure(branch, node, scope);
      const own = openScope(branch, node.id, scope);
      const made = closure(branch, node, own);
      writeVariable(branch, node.id, own, made);
      return made;
    }
    case "UnaryExpression": {
      if (node.operator === "delete" && node.argument.type === "MemberExpression") {
        const owner = yield* evaluate(branch, node.argument.object, scope);
        deleteMember(branch, owner, yield* keyOf(branch, node.argument, scope));
        return plain(true);
      }
      const operand = yield* evaluate(branch, node.argument, scope);
      return total(branch, () => known(unaryOperators.get(node.operator))(branch, operand));
    }
    case "BinaryExpression": {
      const left = yield* evaluate(branch, node.left, scope);
      if (node.operator === "instanceof")
        return derived(plain(isDict(left.data) && left.data.isError), left.provenance);
      const right = yield* evaluate(branch, node.right, scope);
      const operate = () => known(binaryOperators.get(node.operator))(branch, left, right);
      return node.operator === "in" ? plain(operate()) : total(branch, operate);
    }
    case "LogicalExpression": {
      const left = yield* evaluate(branch, node.left, scope);
      const isResult = known(shortCircuits.get(node.operator))(branch.look(left));
      return isResult ? left : yield* evaluate(branch, node.right, scope);
    }
    case "ConditionalExpression": {
      const holds = branch.look(yield* evaluate(branch, node.test, scope));
      return yield* evaluate(branch, holds ? node.consequent : node.alternate, scope);
    }
    case "SequenceExpression": {
      let last = nothing;
      for (const expression of node.expressions) last = yield* evaluate(branch, expression, scope);
      return last;
    }
    case "AssignmentExpression":
      return yield* assignment(branch, node, scope);
    case "UpdateExpression": {
      const target = yield* locate(branch, node.argument, scope);
      const old = target.read();
      const before = total(branch, () => toNumber(branch, old));
      const after = { ...before, data: Number(before.data) + (node.operator === "++" ? 1 : -1) };
      target.write(after);
      return node.prefix ? after : before;
    }
    case "ChainExpression": {
      const value = yield* evaluate(branch, node.expression, scope);
      return value.data === skipped ? derived(nothing, value.provenance) : value;
    }
    case "MemberExpression": {
      const owner = yield* evaluate(branch, node.object, scope);
      if (cutsShort(branch, node, owner)) return plain(skipped);
      return readMember(branch, owner, yield* keyOf(branch, node, scope));
    }
    case "CallExpression":
      return yield* call(branch, node, scope);
    case "NewExpression": {
      const [[message = nothing], shape] = yield* evaluateAll(branch, node.arguments, scope);
      const text = total(branch, () => (branch.look(message) === undefined ? "" : toText(branch, message)));
      return branch.error("Error", derived(text, shape));
    }
    default:
      assert.fail(`validation let ${node.type} pass`);
  }
}

/** Items or arguments, and the provenance of which is where. */
function* evaluateAll(branch: Branch, nodes: readonly (Node | null)[], scope: MaybeScope): Task<[Value[], Provenance]> {
  const values: Value[] = [];
  let shape = clean;
  for (const node of nodes) {
    if (node?.type === "SpreadElement") {
      const source = yield* evaluate(branch, node.argument, scope);
      const [items, looked] = partial(branch, () => toItems(branch, source));
      within("planItemsMax", values.length + items.length, "items in an array");
      branch.meter.items(items.length);
      for (const item of items) values.push(item);
      shape = joined(shape, looked);
    } else if (node) values.push(yield* evaluate(branch, node, scope));
  }
  return [values, shape];
}

function* keyOf(branch: Branch, node: MemberExpression | Property | AssignmentProperty, scope: MaybeScope): Task {
  const key = node.type === "Property" ? node.key : node.property;
  return !node.computed && key.type === "Identifier" ? plain(key.name) : yield* evaluate(branch, key, scope);
}

function* object(branch: Branch, node: ObjectExpression, scope: MaybeScope): Task {
  const entries: [string, Value][] = [];
  let shape = clean;
  for (const property of node.properties) {
    if (property.type === "SpreadElement") {
      const source = yield* evaluate(branch, property.argument, scope);
      const [spread, looked] = branch.aside(() => toEntries(branch, source));
      for (const entry of spread) entries.push(entry);
      shape = joined(shape, looked);
    } else {
      const key = yield* keyOf(branch, property, scope);
      const [name, looked] = branch.aside(() => toText(branch, key));
      entries.push([name, yield* evaluate(branch, property.value, scope)]);
      shape = joined(shape, looked);
    }
  }
  return derived(branch.dict(entries), shape);
}

function isOptionalChain(node: Node): boolean {
  if (node.type === "MemberExpression") return node.optional || isOptionalChain(node.object);
  return node.type === "CallExpression" && (node.optional || isOptionalChain(node.callee));
}

function cutsShort(branch: Branch, link: MemberExpression | CallExpression, before: Value): boolean {
  if (!isOptionalChain(link)) return false;
  const data = branch.look(before);
  return data === skipped || (link.optional && data == null);
}

function* call(branch: Branch, node: CallExpression, scope: MaybeScope): Task {
  const start = yield* calleeOf(branch, node, scope);
  if (!start) return plain(skipped);
  const [args, shape] = yield* evaluateAll(branch, node.arguments, scope);
  branch.depend(shape);
  return yield* resultOf(start(args));
}

type Start = (args: readonly Value[]) => Value | Task;

/** How to make the call, unless an optional chain is cut short. */
function* calleeOf(branch: Branch, node: CallExpression, scope: MaybeScope): Task<Start | undefined> {
  const { callee } = node;
  const global = branch.world.code.globals.get(callee);
  const builtin = global && findFunction(global);
  if (builtin) return (args) => builtin.run(branch, args, undefined);

  const calling = (value: Value, name: string | undefined): Start | undefined => {
    if (cutsShort(branch, node, value)) return undefined;
    return (args) =>
      isCallable(branch.look(value))
        ? invoke(value, args)
        : branch.fail(`${name ? `\`${name}\`` : "What is called"} is not a function here.`);
  };
  if (callee.type !== "MemberExpression" || global) {
    return calling(yield* evaluate(branch, callee, scope), callee.type === "Identifier" ? callee.name : global);
  }

  const receiver = yield* evaluate(branch, callee.object, scope);
  if (cutsShort(branch, callee, receiver)) return undefined;
  if (node.optional) branch.look(receiver);
  const key = yield* keyOf(branch, callee, scope);
  const name = writtenKey(callee);
  const [method] = partial(branch, () => (name === undefined ? undefined : findMethod(branch, receiver, name)));
  if (!method) return calling(derived(...partial(branch, () => readMember(branch, receiver, key))), name);
  return (args) => {
    branch.look(receiver);
    return method(args);
  };
}

type Target = Readonly<{ read: () => Value; write: (value: Value) => void }>;

function* locate(branch: Branch, node: Node, scope: MaybeScope): Task<Target> {
  if (node.type === "Identifier") {
    return {
      read: () => readVariable(branch, node, scope),
      write: (value) => writeVariable(branch, node, scope, value),
    };
  }
  assert(node.type === "MemberExpression");
  const owner = yield* evaluate(branch, node.object, scope);
  const key = yield* keyOf(branch, node, scope);
  return {
    read: () => derived(...partial(branch, () => readMember(branch, owner, key))),
    write: (value) => writeMember(branch, owner, key, derived(value, branch.control)),
  };
}

function* assignment(branch: Branch, { left, operator, right }: AssignmentExpression, scope: MaybeScope): Task {
  if (left.type === "ArrayPattern" || left.type === "ObjectPattern") {
    const value = yield* evaluate(branch, right, scope);
    yield* bind(branch, left, value, scope);
    return value;
  }
  const target = yield* locate(branch, left, scope);
  const before = operator === "=" ? nothing : target.read();
  const combining = operator.slice(0, -1);
  if (shortCircuits.get(combining)?.(branch.look(before))) return before;
  const operand = yield* evaluate(branch, right, scope);
  const combine = binaryOperators.get(combining);
  const value = combine ? total(branch, () => combine(branch, before, operand)) : operand;
  target.write(value);
  return value;
}

/** Gives a value to the variables and members that a pattern names. */
export const bind = (branch: Branch, pattern: Node, value: Value, scope: MaybeScope): Task<void> =>
  branch.run(pattern, destructure(branch, pattern, value, scope), () => {});

function* destructure(branch: Branch, pattern: Node, value: Value, scope: MaybeScope): Task<void> {
  switch (pattern.type) {
    case "AssignmentPattern": {
      const { left, right } = pattern;
      const member = left.type === "MemberExpression" ? yield* locate(branch, left, scope) : undefined;
      const given = branch.look(value) === undefined ? yield* evaluate(branch, right, scope) : value;
      return member ? member.write(given) : yield* bind(branch, left, given, scope);
    }
    case "ArrayPattern":
      return yield* bindAll(branch, pattern.elements, () => toItems(branch, value), scope);
    case "ObjectPattern": {
      if (branch.look(value) == null) branch.fail("Null and undefined cannot be destructured.");
      const taken = new Set<string>();
      for (const property of pattern.properties) {
        if (property.type === "RestElement") {
          const rest = toEntries(branch, value).filter(([key]) => !taken.has(key));
          yield* bind(branch, property.argument, branch.dict(rest, property), scope);
        } else {
          const key = toText(branch, yield* keyOf(branch, property, scope));
          taken.add(key);
          yield* bind(branch, property.value, readMember(branch, value, plain(key)), scope);
        }
      }
      return;
    }
    default:
      (yield* locate(branch, pattern, scope)).write(value);
  }
}

/** Binds by position. A default may change the source, so it is read again for each pattern. */
export function* bindAll(
  branch: Branch,
  patterns: readonly (Node | null)[],
  source: () => readonly Value[],
  scope: MaybeScope,
): Task<void> {
  if (patterns.length === 0) source();
  for (const [index, pattern] of patterns.entries()) {
    const values = source();
    if (pattern?.type === "RestElement") {
      yield* bind(branch, pattern.argument, branch.list(values.slice(index), pattern), scope);
    } else if (pattern) yield* bind(branch, pattern, values[index] ?? nothing, scope);
  }
}
