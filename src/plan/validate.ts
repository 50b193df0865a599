import type { CallExpression, Identifier, MemberExpression } from "acorn";
import { limits } from "../protocol/limits.ts";
import { constants, findFunction, toolPrefix } from "./builtins/globals.ts";
import {
  childrenOf,
  isFunction,
  literalText,
  type Node,
  namesIn,
  type Resolution,
  refuse,
  targetsIn,
  type Variable,
  writtenKey,
} from "./syntax.ts";

const supported = new Set(
  `Program BlockStatement EmptyStatement ExpressionStatement VariableDeclaration VariableDeclarator FunctionDeclaration
  IfStatement SwitchStatement SwitchCase WhileStatement DoWhileStatement ForStatement ForOfStatement BreakStatement
  ContinueStatement ReturnStatement ThrowStatement TryStatement CatchClause Literal Identifier TemplateLiteral
  TemplateElement ArrayExpression ObjectExpression Property SpreadElement FunctionExpression ArrowFunctionExpression
  UnaryExpression UpdateExpression BinaryExpression LogicalExpression ConditionalExpression SequenceExpression
  AssignmentExpression ChainExpression MemberExpression CallExpression NewExpression ArrayPattern ObjectPattern
  AssignmentPattern RestElement`.split(/\s+/),
);

export const blocks =
  "Effects block until they are done; use `parallel([() => ..., () => ...])` to run several at once.";
export const awaitRefusal = `\`await\` is not supported. ${blocks}`;
const time = "Use `now()`, `Date.parse(text)` and `isoTime(ms)`.";
const modules = "Modules are not supported: a plan is the body of a function.";

const unsupported: Partial<Record<Node["type"], string>> = {
  AwaitExpression: awaitRefusal,
  ClassDeclaration: "Classes are not supported.",
  ClassExpression: "Classes are not supported.",
  DebuggerStatement: "`debugger` is not supported.",
  ExportAllDeclaration: modules,
  ExportDefaultDeclaration: modules,
  ExportNamedDeclaration: modules,
  ForInStatement: "`for...in` is not supported. Use `for (const key of Object.keys(object))`.",
  ImportDeclaration: modules,
  ImportExpression: modules,
  LabeledStatement: "Labels are not supported.",
  MetaProperty: "`import.meta` and `new.target` are not supported.",
  Super: "`super` is not supported.",
  TaggedTemplateExpression: "Tagged templates are not supported.",
  ThisExpression: "`this` is not supported.",
};

const hints = new Map([
  ["Promise", blocks],
  ["setTimeout", "Use `sleep(ms)`."],
  ["Date", time],
  ["Set", "Use an array, or an object's keys."],
  ["Map", "Use an object."],
  ["Error", "Use `new Error(message)`."],
  ["Math.random", "A plan must do the same when it is replayed."],
  ["Date.now", time],
  ["console", "A plan has no log. Return what is to be shown."],
  ["fetch", "Only tools reach outside a plan, as in `tools.web_fetch({ url })`."],
  ["Object.assign", "Use `{ ...a, ...b }`."],
  ["RegExp", "Use string methods, or `extract`."],
]);

const namespaces = new Set(["tools", "Math", "JSON", "Object", "Array", "Number", "String", "Date"]);

const withHint = (message: string, name: string, otherwise?: string) =>
  [message, hints.get(name) ?? otherwise].filter(Boolean).join(" ");

/** Why this node is refused, if its type or its own fields say so. */
function objectionTo(node: Node): string | undefined {
  if (!supported.has(node.type)) return unsupported[node.type] ?? `${node.type} is not supported.`;
  if ((isFunction(node) && node.async) || (node.type === "ForOfStatement" && node.await)) {
    return `\`async\` and \`await\` are not supported. ${blocks}`;
  }
  if (isFunction(node) && node.generator) return "Generators are not supported.";
  switch (node.type) {
    case "VariableDeclaration":
      return ["let", "const"].includes(node.kind) ? undefined : `\`${node.kind}\` is not supported. Use \`let\`.`;
    case "Literal":
      return node.bigint === undefined ? undefined : "BigInt is not supported.";
    case "Property":
      return node.kind === "init" ? undefined : "Getters and setters are not supported.";
    case "ArrayExpression":
      return node.elements.includes(null) ? "Holes in arrays are not supported." : undefined;
    case "UnaryExpression":
      return node.operator === "delete" && node.argument.type !== "MemberExpression"
        ? "`delete` is supported only as `delete object.key` or `delete object[key]`."
        : undefined;
    default:
      return undefined;
  }
}

type Declared = Readonly<{ variable: Variable; constant: boolean }>;

function declaredBy(node: Node | null | undefined): Declared[] {
  if (node?.type === "FunctionDeclaration") return changeable(namesIn(node.id));
  if (node?.type !== "VariableDeclaration") return [];
  const constant = node.kind === "const";
  return node.declarations.flatMap(({ id }) => namesIn(id)).map((variable) => ({ variable, constant }));
}

const changeable = (variables: Variable[]): Declared[] => variables.map((variable) => ({ variable, constant: false }));

function scopeOf(node: Node): Declared[] {
  if (isFunction(node)) return changeable(node.params.flatMap(namesIn));
  switch (node.type) {
    case "Program":
    case "BlockStatement":
      return node.body.flatMap(declaredBy);
    case "ForStatement":
      return declaredBy(node.init);
    case "ForOfStatement":
      return declaredBy(node.left);
    case "CatchClause":
      return changeable(namesIn(node.param));
    default:
      return [];
  }
}

const isLoop = ({ type }: Node) =>
  ["WhileStatement", "DoWhileStatement", "ForStatement", "ForOfStatement"].includes(type);

/** Holds a syntax tree to the language, and resolves its names and jumps. */
export class Validation implements Resolution {
  readonly variables = new Map<Node, Variable>();
  readonly scopes = new Map<Node, Variable[]>();
  readonly globals = new Map<Node, string>();
  readonly leavable = new Set<Node>();
  readonly phases = new Set<string>();
  readonly #path: Node[] = [];
  readonly #inScope: Map<string, Declared>[] = [];

  check(node: Node): void {
    if (this.#path.length >= limits.planNestingMax) {
      refuse(node, `The plan is nested more than ${limits.planNestingMax} levels deep.`);
    }
    const objection = objectionTo(node);
    if (objection) refuse(node, objection);
    this.#path.push(node);
    const check = () => this.#within(node, scopeOf(node), () => this.#checkParts(node));
    if (node.type === "FunctionExpression" && node.id) {
      this.#within(node.id, [{ variable: node.id, constant: true }], check);
    } else check();
    this.#path.pop();
  }

  #within(node: Node, declared: Declared[], check: () => void): void {
    if (declared.length === 0) return check();
    const scope = new Map<string, Declared>();
    for (const each of declared) {
      const { variable } = each;
      if (scope.has(variable.name)) refuse(variable, `\`${variable.name}\` is declared twice.`);
      scope.set(variable.name, each);
      this.variables.set(variable, variable);
    }
    this.scopes.set(
      node,
      [...scope.values()].map(({ variable }) => variable),
    );
    this.#inScope.push(scope);
    check();
    this.#inScope.pop();
  }

  #checkAll(nodes: readonly Node[]): void {
    for (const node of nodes) this.check(node);
  }

  #checkParts(node: Node): void {
    if (isFunction(node)) return this.#checkAll([...node.params, node.body]);
    switch (node.type) {
      case "Identifier":
        return this.#resolve(node);
      case "MemberExpression":
        return this.#checkMember(node);
      case "Property":
        return this.#checkAll(node.computed || node.key.type !== "Identifier" ? [node.key, node.value] : [node.value]);
      case "SwitchStatement": {
        this.check(node.discriminant);
        const declared = node.cases.flatMap(({ consequent }) => consequent.flatMap(declaredBy));
        return this.#within(node, declared, () => this.#checkAll(node.cases));
      }
      case "NewExpression":
        if (!this.#isError(node.callee)) {
          const name = node.callee.type === "Identifier" ? node.callee.name : "";
          refuse(node, withHint(`\`new ${name || "..."}\` is not supported: only \`new Error(message)\` is.`, name));
        }
        if (node.arguments.length > 1) refuse(node, "`new Error` takes only a message.");
        return this.#checkAll(node.arguments);
      case "BinaryExpression":
        if (node.operator !== "instanceof") break;
        if (!this.#isError(node.right)) refuse(node, "`instanceof` is supported only as `instanceof Error`.");
        return this.check(node.left);
      case "CallExpression":
        this.check(node.callee);
        if (this.globals.get(node.callee) === "phase") this.#notePhase(node);
        return this.#checkAll(node.arguments);
      case "BreakStatement":
      case "ContinueStatement":
      case "ReturnStatement":
        this.#noteJump(node);
        break;
      default:
    }
    this.#checkAll(childrenOf(node));
    if (node.type === "AssignmentExpression" || node.type === "ForOfStatement") this.#checkAssigned(node.left);
    if (node.type === "UpdateExpression" || (node.type === "UnaryExpression" && node.operator === "delete")) {
      this.#checkAssigned(node.argument);
    }
  }

  #lookUp(name: string): Declared | undefined {
    return this.#inScope.findLast((scope) => scope.has(name))?.get(name);
  }

  #isError(node: Node): boolean {
    return node.type === "Identifier" && node.name === "Error" && !this.#lookUp(node.name);
  }

  #resolve(node: Identifier): void {
    const declared = this.#lookUp(node.name);
    if (declared) this.variables.set(node, declared.variable);
    else this.#useGlobal(node, node.name);
  }

  #checkMember(node: MemberExpression): void {
    const { object } = node;
    if (object.type !== "Identifier" || !namespaces.has(object.name) || this.#lookUp(object.name)) {
      return this.#checkAll(node.computed ? [object, node.property] : [object]);
    }
    const key = writtenKey(node);
    if (!key) refuse(node.property, `A member of \`${object.name}\` must be named in the source.`);
    this.#useGlobal(node, `${object.name}.${key}`);
  }

  #useGlobal(node: Node, name: string): void {
    if (name !== "input" && !constants.has(name)) {
      if (namespaces.has(name)) refuse(node, withHint(`\`${name}\` is not a value: name one of its members.`, name));
      const parent = this.#path.at(-2);
      const isCalled = parent?.type === "CallExpression" && parent.callee === node;
      const asTool =
        isCalled && node.type === "Identifier" ? `If it is a tool, call \`${toolPrefix}${name}\`.` : undefined;
      if (!findFunction(name)) refuse(node, withHint(`\`${name}\` is not defined.`, name, asTool));
      if (!isCalled) refuse(node, `\`${name}\` can only be called. To pass it on, wrap it in a function.`);
    }
    this.globals.set(node, name);
  }

  #checkAssigned(target: Node): void {
    for (const node of targetsIn(target)) {
      const global = this.globals.get(node);
      if (global) refuse(node, `\`${global}\` is built in, and cannot be changed.`);
      if (node.type === "Identifier" && this.#lookUp(node.name)?.constant) {
        refuse(node, `\`${node.name}\` is a constant, and cannot be assigned.`);
      }
    }
  }

  #notePhase(node: CallExpression): void {
    const name = literalText(node.arguments[0]);
    if (!name || node.arguments.length !== 2) {
      refuse(node, 'A phase needs a literal name and a function, as in `phase("Gather", () => ...)`.');
    }
    this.phases.add(name);
  }

  /** A `continue` skips only the rest of the loop's body, so the body is not left by it. */
  #noteJump(jump: Node): void {
    const isTarget = (node: Node) =>
      jump.type === "ReturnStatement"
        ? isFunction(node) || node.type === "Program"
        : isLoop(node) || (jump.type === "BreakStatement" && node.type === "SwitchStatement");
    const firstLeft = this.#path.findLastIndex(isTarget) + (jump.type === "ContinueStatement" ? 2 : 1);
    for (const node of this.#path.slice(firstLeft)) this.leavable.add(node);
  }
}
