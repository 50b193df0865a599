import { closest } from "fastest-levenshtein";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { z } from "zod";
import { firstProblem, messageOf, OperatorError, type Problem } from "../protocol/errors.ts";
import { isJsonObject } from "../protocol/json.ts";

/** Checks what a schema cannot: that the values make sense together. */
export type CrossCheck<T> = (value: T) => Problem | undefined;

/** Reads YAML against a schema. Any complaint names the file and the line. */
export function parseYaml<T>(file: string, text: string, schema: z.ZodType<T>, crossCheck?: CrossCheck<T>): T {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const complaint = (offset: number, message: string) =>
    new OperatorError(`${file}, line ${lineCounter.linePos(offset).line}: ${message}`);
  const [syntax] = document.errors;
  if (syntax) throw complaint(syntax.pos[0], syntax.message);

  // A key with nothing after it, as when its lines are commented out, is a key that is not set.
  visit(document, {
    Pair: (_, { value }) => (value === null || (isScalar(value) && value.value === null) ? visit.REMOVE : undefined),
  });
  let value: unknown;
  try {
    value = document.toJS() ?? {};
  } catch (error) {
    throw new OperatorError(`${file}: ${messageOf(error)}`);
  }

  const describe = ({ path, message }: Problem) =>
    complaint(offsetOf(document, path), `${path.join(".") || "the file"}: ${message}`);
  const parsed = schema.safeParse(value);
  if (!parsed.success) {
    // A misspelt key also makes the right one missing. The misspelling is the cause.
    const unknown = parsed.error.issues.find((issue) => issue.code === "unrecognized_keys");
    const problem = firstProblem(unknown ? [unknown] : parsed.error.issues);
    throw describe(
      unknown ? { ...problem, message: `is not a known key. ${suggestion(schema, problem.path)}` } : problem,
    );
  }
  const problem = crossCheck?.(parsed.data);
  if (problem) throw describe(problem);
  return parsed.data;
}

/** Where the deepest key along `path` stands. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  const parent = document.getIn(path.slice(0, -1), true);
  const last = path.at(-1);
  if (last === undefined) return 0;
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === last)?.key
    : isSeq(parent) && parent.items[Number(last)];
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1));
}

function suggestion(schema: z.ZodType, path: readonly PropertyKey[]): string {
  const child = (node: unknown, key: PropertyKey): unknown => {
    if (!isJsonObject(node)) return undefined;
    return (isJsonObject(node.properties) && node.properties[String(key)]) || node.items || node.additionalProperties;
  };
  const parent = path
    .slice(0, -1)
    .reduce<unknown>(child, z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }));
  const keys = isJsonObject(parent) && isJsonObject(parent.properties) ? Object.keys(parent.properties) : [];
  return keys.length > 0 ? `Did you mean ${closest(String(path.at(-1)).toLowerCase(), keys)}?` : "";
}
