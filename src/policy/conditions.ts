import type { CelInput } from "@bufbuild/cel";
import { LRUCache } from "lru-cache";
import { messageOf } from "../protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";

/** Conditions in the Common Expression Language. In place of a verdict, each function gives what went wrong. */

type Condition = (variables: JsonObject) => boolean | string;

const compiled = new LRUCache<string, Promise<Condition | string>>({ max: limits.compiledRulesKept });

export async function conditionProblem(source: string): Promise<string | undefined> {
  const condition = await conditionOf(source);
  return typeof condition === "string" ? condition : undefined;
}

export async function evaluate(source: string, variables: JsonObject): Promise<boolean | string> {
  const condition = await conditionOf(source);
  return typeof condition === "string" ? condition : condition(variables);
}

function conditionOf(source: string): Promise<Condition | string> {
  const known = compiled.get(source) ?? compile(source).catch((error: unknown) => clip(messageOf(error), 300));
  compiled.set(source, known);
  return known;
}

async function compile(source: string): Promise<Condition> {
  const { celEnv, isCelError, parse, plan } = await import("@bufbuild/cel");
  const parsed = parse(source);
  if (loopsIn(parsed.expr) > limits.conditionLoopsMax)
    throw new Error(`it may have ${limits.conditionLoopsMax} loops such as all(), and none inside another`);
  const run = plan(celEnv(), parsed);
  return (variables) => {
    try {
      const value = run(Object.fromEntries(Object.entries(variables).map(([name, each]) => [name, toCel(each)])));
      return typeof value === "boolean"
        ? value
        : clip(isCelError(value) ? value.message : "it is neither true nor false", 300);
    } catch (error) {
      return clip(messageOf(error), 300);
    }
  };
}

/** A condition runs on the server's own thread, over input of the model's choosing, and nested loops would multiply. */
function loopsIn(node: unknown): number {
  if (typeof node !== "object" || node === null) return 0;
  const { case: kind, value } = node as { case?: unknown; value?: { loopStep?: unknown } };
  const inside = Object.values(node).reduce<number>((count, child) => count + loopsIn(child), 0);
  if (kind !== "comprehensionExpr") return inside;
  return loopsIn(value?.loopStep) > 0 ? Infinity : inside + 1;
}

/** The library reads an object with a `$typeName` as a protobuf message, which would show it other values than the tool gets. */
function toCel(value: unknown): CelInput {
  if (Array.isArray(value)) return value.map(toCel);
  return isJsonObject(value)
    ? new Map(Object.entries(value).map(([key, item]) => [key, toCel(item)]))
    : (value as CelInput);
}
