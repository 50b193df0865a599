import { closest, distance } from "fastest-levenshtein";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import { z } from "zod";
import { codeOf, firstProblem, messageOf, OperatorError, type Problem } from "../protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";

/** The one reader of the YAML and JSON that people write. Any complaint names the file and the line. */

type Path = readonly PropertyKey[];

interface Source {
  readonly document: Document;
  readonly placeAt: (offset: number) => string;
}

/** What comes along when text is copied. The parser's own complaint about such a line would not name it. */
const strays: readonly [RegExp, string][] = [
  [/^\s*```/, "``` is Markdown: remove the lines that have it"],
  [/^\s*\/[/*]/, "this is no comment in YAML or JSON: begin it with #, or remove it"],
  [/(?<=^ *|[:-])[^\P{Zs} ]/u, "a no-break or wide space stands where a plain one must"],
];

/** A value, and where it stands. */
export class YamlNode {
  readonly #source: Source;
  readonly #path: Path;
  readonly #value: unknown;

  constructor(source: Source, path: Path, value: unknown) {
    this.#source = source;
    this.#path = path;
    this.#value = value;
  }

  /** The items of a list. Anything else is its own one item. */
  items(): YamlNode[] {
    if (!Array.isArray(this.#value)) return [this];
    return this.#value.map((item, index) => new YamlNode(this.#source, [...this.#path, index], item));
  }

  parse<T>(schema: z.ZodType<T>): T {
    const parsed = schema.safeParse(this.#value);
    if (parsed.success) return parsed.data;
    // A misspelt key also makes the right one missing. The misspelling is the cause.
    const unknown = parsed.error.issues.find((issue) => issue.code === "unrecognized_keys");
    const { path, message } = firstProblem(unknown ? [unknown] : parsed.error.issues);
    if (message === "is not a known field")
      throw this.complaint({ path, message: `is not a known key. ${suggestion(schema, this.#value, path)}` });
    const node = this.#source.document.getIn([...this.#path, ...path], true);
    throw this.complaint({ path, message: message + advice(message, node) });
  }

  complaint({ path, message }: Problem): OperatorError {
    return new OperatorError(`${this.placeOf(path)}: ${path.length > 0 ? `${path.join(".")}: ` : ""}${message}`);
  }

  /** As in `agent.yaml, line 3`. */
  placeOf(path: Path): string {
    return this.#source.placeAt(offsetOf(this.#source.document, [...this.#path, ...path]));
  }
}

/**
 * The documents that hold anything. A key with nothing after it, as when its lines are commented out, is a key that is
 * not set. So is one with `null`, unless `keepsNull` leaves that to the schema.
 */
export async function readDocuments(
  file: string,
  bytes: AsyncIterable<Uint8Array>,
  { keepsNull = false } = {},
): Promise<YamlNode[]> {
  const lineCounter = new LineCounter();
  const placeAt = (offset: number) => `${file}, line ${lineCounter.linePos(offset).line}`;
  // YAML counts a lone CR as the end of a line, but this parser does not.
  const text = (await textOf(file, bytes)).replace(/\r\n?/g, "\n");
  const documents = parseAllDocuments(text, { lineCounter, prettyErrors: false, merge: true });
  const isUnset = (node: unknown) =>
    node === null || (isScalar(node) && node.value === null && !(keepsNull && node.source));

  return documents.flatMap((document) => {
    // A warning, such as of an unknown tag, means that a value would not be what its writer meant.
    const [syntax] = [...document.errors, ...document.warnings];
    if (syntax) {
      const line = text.split("\n")[lineCounter.linePos(syntax.pos[0]).line - 1] ?? "";
      const [, cause = syntax.message] = strays.find(([pattern]) => pattern.test(line)) ?? [];
      throw new OperatorError(`${placeAt(syntax.pos[0])}: ${cause}`);
    }
    if (isUnset(document.contents)) return [];
    visit(document, {
      Pair: (_, { value }) => (isUnset(value) ? visit.REMOVE : undefined),
      Alias(_, alias, ancestors) {
        const target = alias.resolve(document);
        if (target && !ancestors.includes(target)) return;
        const cause = target
          ? "refers to a value that holds it"
          : "refers to no anchor. If it is text, put it in quotes";
        throw new OperatorError(`${placeAt(alias.range?.[0] ?? 0)}: *${alias.source} ${cause}`);
      },
    });
    try {
      return new YamlNode({ document, placeAt }, [], document.toJS());
    } catch (error) {
      throw new OperatorError(`${placeAt(document.range[0])}: ${messageOf(error)}`);
    }
  });
}

async function textOf(file: string, bytes: AsyncIterable<Uint8Array>): Promise<string> {
  try {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of bytes) {
      size += chunk.length;
      if (size > limits.yamlBytesMax) throw new Error(`it is larger than ${limits.yamlBytesMax / 2 ** 20} MiB`);
      chunks.push(chunk);
    }
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch (error) {
    const cause = error instanceof TypeError ? "it is not UTF-8 text, so save it as that" : messageOf(error);
    throw new OperatorError(`Cannot read ${file}: ${codeOf(error) === "ENOENT" ? "there is no such file" : cause}.`);
  }
}

/** Where the deepest key along `path` stands. */
function offsetOf(document: Document, path: Path): number {
  const parent = document.getIn(path.slice(0, -1), true);
  const last = path.at(-1);
  if (last === undefined) return document.contents?.range?.[0] ?? 0;
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === String(last))?.key
    : isSeq(parent) && parent.items[Number(last)];
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1));
}

/** YAML gives a value its type by how it looks, which is not always what its writer meant. */
function advice(message: string, node: unknown): string {
  if (!isScalar(node)) return "";
  if (message.startsWith("expected string") && node.value !== null) return `. Put it in quotes: "${node.source}"`;
  if (message.startsWith("expected boolean")) return ". Write true or false, without quotes";
  return message.startsWith("expected number") ? ". Write it in digits alone, without quotes" : "";
}

function suggestion(schema: z.ZodType, value: unknown, path: Path): string {
  const shape = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  const keys = [...new Set(keysAt(shape, value, path.slice(0, -1)))];
  if (keys.length === 0) return "";
  const typed = String(path.at(-1)).toLowerCase();
  const nearest = closest(typed, keys);
  const isNear = distance(typed, nearest) <= Math.max(typed.length, nearest.length) / 2;
  return isNear ? `Did you mean ${nearest}?` : `The keys here are ${keys.join(", ")}.`;
}

/** The keys that a JSON Schema knows at a path. Of a union, it takes the members whose tags the value has. */
function keysAt(shape: unknown, value: unknown, path: Path): string[] {
  if (!isJsonObject(shape)) return [];
  const members = shape.oneOf ?? shape.anyOf;
  if (Array.isArray(members)) return members.flatMap((member) => keysAt(member, value, path));
  const properties = isJsonObject(shape.properties) ? shape.properties : {};
  const fields = (value ?? {}) as JsonObject;
  const isOtherTag = ([name, field]: [string, unknown]) =>
    isJsonObject(field) && "const" in field && name in fields && field.const !== fields[name];
  if (Object.entries(properties).some(isOtherTag)) return [];
  const [first, ...rest] = path.map(String);
  if (first === undefined) return Object.keys(properties);
  return keysAt(properties[first] ?? shape.items ?? shape.additionalProperties, fields[first], rest);
}
