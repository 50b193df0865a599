import type {
  AnyNode,
  AssignmentProperty,
  Function as FunctionNode,
  Identifier,
  MemberExpression,
  Property,
} from "acorn";

export type Node = AnyNode;
export type PlanFunction = Extract<Node, FunctionNode>;

/** Both count from 1. */
export type Position = Readonly<{ line: number; column: number }>;

export const positionOf = ({ loc }: Node): Position => ({
  line: loc?.start.line ?? 1,
  column: (loc?.start.column ?? 0) + 1,
});

/** Why a source is not a plan. */
export class Refusal extends Error {
  readonly position: Position;

  constructor(position: Position, message: string) {
    super(message);
    this.position = position;
  }
}

export function refuse(node: Node, message: string): never {
  throw new Refusal(positionOf(node), message);
}

const isNode = (value: unknown): value is Node => typeof value === "object" && value !== null && "type" in value;

export function childrenOf(node: Node): Node[] {
  const children: Node[] = [];
  for (const field of Object.values(node)) {
    if (isNode(field)) children.push(field);
    else if (Array.isArray(field)) for (const item of field) if (isNode(item)) children.push(item);
  }
  return children;
}

export const isFunction = (node: Node): node is PlanFunction =>
  node.type === "FunctionDeclaration" || node.type === "FunctionExpression" || node.type === "ArrowFunctionExpression";

export const literalText = (node: Node | undefined): string | undefined =>
  node?.type === "Literal" && typeof node.value === "string" ? node.value : undefined;

/** The key in `a.key`, `a["key"]` or `{ key: a }`. */
export function writtenKey(node: MemberExpression | Property | AssignmentProperty): string | undefined {
  const key = node.type === "Property" ? node.key : node.property;
  return !node.computed && key.type === "Identifier" ? key.name : literalText(key);
}

/** The variables and members that a pattern gives values to. */
export function targetsIn(pattern: Node | null | undefined): Node[] {
  switch (pattern?.type) {
    case "Identifier":
    case "MemberExpression":
      return [pattern];
    case "ArrayPattern":
      return pattern.elements.flatMap(targetsIn);
    case "ObjectPattern":
      return pattern.properties.flatMap((each) => targetsIn(each.type === "Property" ? each.value : each));
    case "AssignmentPattern":
      return targetsIn(pattern.left);
    case "RestElement":
      return targetsIn(pattern.argument);
    default:
      return [];
  }
}

export const namesIn = (pattern: Node | null | undefined): Identifier[] =>
  targetsIn(pattern).filter((target) => target.type === "Identifier");

/** A variable is known by the identifier that declares it. */
export type Variable = Identifier;

/** Where in the source a variable, container or function comes from. The clock stands for when effects happen. */
export type Site = Node | "input" | "error" | "clock";

/** What validation learns about a plan's names and jumps. */
export type Resolution = Readonly<{
  variables: ReadonlyMap<Node, Variable>;
  /** The variables of each node that opens a scope. */
  scopes: ReadonlyMap<Node, readonly Variable[]>;
  /** Uses of built-in names, such as `input`, `Math.max` and `tools.search`. */
  globals: ReadonlyMap<Node, string>;
  /** Statements that a `return`, `break` or `continue` within may leave, skipping what follows them. */
  leavable: ReadonlySet<Node>;
}>;

/** What one node may itself change and call, in any run. */
export type Change = Readonly<{ writes: ReadonlySet<Site>; calls: ReadonlySet<PlanFunction> }>;

export type Code = Resolution & Readonly<{ program: Node; changes: ReadonlyMap<Node, Change> }>;
