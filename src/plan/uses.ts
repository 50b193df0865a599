import { toolPrefix } from "./builtins/globals.ts";
import type { Plan } from "./parse.ts";
import { childrenOf, literalText, type Position, positionOf } from "./syntax.ts";

/** A tool or an agent that a plan names in its source. An agent that is defined in place has no name. */
export type Use = Position & Readonly<{ kind: "tool" | "agent"; name: string } | { kind: "inline_agent" }>;

/** In the order of the source. An agent that is computed is known only when the plan runs. */
export function usesOf({ code: { program, globals } }: Plan): Use[] {
  const uses: Use[] = [];
  const nodes = [program];
  for (const node of nodes) {
    for (const child of childrenOf(node)) nodes.push(child);
    if (node.type !== "CallExpression") continue;
    const callee = globals.get(node.callee);
    if (callee?.startsWith(toolPrefix))
      uses.push({ kind: "tool", name: callee.slice(toolPrefix.length), ...positionOf(node) });
    const [first] = node.arguments;
    if (callee !== "agent" || !first) continue;
    const name = literalText(first);
    if (name !== undefined) uses.push({ kind: "agent", name, ...positionOf(first) });
    else if (first.type === "ObjectExpression") uses.push({ kind: "inline_agent", ...positionOf(first) });
  }
  return uses.sort((a, b) => a.line - b.line || a.column - b.column);
}
