import { methodsNamed } from "./builtins/globals.ts";
import { childrenOf, isFunction, type Node, type Resolution, refuse, writtenKey } from "./syntax.ts";
import { blocks } from "./validate.ts";

/** Habits of JavaScript that parse as a plan, but would fail it after it has made its calls, or have it do nothing. */

export function refuseSlips(program: Node, resolution: Resolution): void {
  refuseWrapper(program);
  refuseUnknownMethods(program, resolution);
}

function refuseWrapper(program: Node): void {
  const isDefinition = (node: Node): boolean => {
    if (node.type === "VariableDeclaration") return node.declarations.every(({ init }) => init && isFunction(init));
    return isFunction(node.type === "ExpressionStatement" ? node.expression : node);
  };
  const statements = childrenOf(program).filter(({ type }) => type !== "EmptyStatement");
  const last = statements.at(-1);
  if (last && statements.every(isDefinition))
    refuse(last, "Nothing calls this function. A plan is the body of a function, so write its statements at the top.");
}

/** A function can only come from the plan's own source, so a method is either built in or a key that the plan names. */
function refuseUnknownMethods(program: Node, { globals }: Resolution): void {
  const nodes = [program];
  for (const node of nodes) for (const child of childrenOf(node)) nodes.push(child);
  const callees = new Set<Node>(
    nodes.flatMap((node) => (node.type === "CallExpression" && !node.optional ? node.callee : [])),
  );
  const keys = new Set<unknown>();
  for (const node of nodes) {
    if (node.type === "Literal") keys.add(node.value);
    else if (node.type === "Property" || (node.type === "MemberExpression" && !callees.has(node)))
      keys.add(writtenKey(node));
  }
  for (const callee of callees) {
    if (callee.type !== "MemberExpression" || globals.has(callee)) continue;
    const name = writtenKey(callee);
    if (name === undefined || keys.has(name) || methodsNamed(name).length > 0) continue;
    const hint = ["then", "catch", "finally"].includes(name) ? ` ${blocks}` : "";
    refuse(callee.property, `The method \`${name}\` is not supported.${hint}`);
  }
}
