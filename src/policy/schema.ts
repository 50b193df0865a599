import type { Options, ValidateFunction } from "ajv";
import { LRUCache } from "lru-cache";
import { messageOf } from "../protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import { clip, isLonger } from "../protocol/text.ts";
import { inTime } from "./in-time.ts";

/** Holds input to a JSON Schema that a tenant or an MCP server wrote. */

const compiled = new LRUCache<string, Promise<ValidateFunction | string>>({ max: limits.compiledRulesKept });

/** Forty definitions that each name the next twice are 2^40 checks. */
const withReferences = new WeakSet<ValidateFunction>();

/** Why a schema cannot be used, if it cannot. */
export async function schemaProblem(schema: JsonObject): Promise<string | undefined> {
  const validate = await validatorOf(schema);
  return typeof validate === "string" ? validate : undefined;
}

export async function inputProblem(schema: JsonObject, input: JsonObject): Promise<string | undefined> {
  const validate = await validatorOf(schema);
  if (typeof validate === "string") return `the tool's schema cannot be used: ${validate}`;
  try {
    if (withReferences.has(validate) ? inTime(limits.schemaCheckMs, () => validate(input)) : validate(input))
      return undefined;
  } catch (error) {
    // A schema can refer to itself without end.
    return `the tool's schema cannot be used: ${messageOf(error)}`;
  }
  const { instancePath = "", message, params = {} } = validate.errors?.at(-1) ?? {};
  const detail: unknown = params.additionalProperty ?? params.allowedValues;
  const problem = `${instancePath.slice(1).replaceAll("/", ".") || "input"}: ${message}${detail ? ` (${JSON.stringify(detail)})` : ""}`;
  return clip(problem, limits.errorCharsMax);
}

function validatorOf(schema: JsonObject): Promise<ValidateFunction | string> {
  const key = JSON.stringify(schema);
  // Compiling holds up all other work.
  if (isLonger(key, limits.schemaCharsMax)) return Promise.resolve(`it has over ${limits.schemaCharsMax} characters`);
  const known = compiled.get(key) ?? compile(schema).catch(compileProblem);
  compiled.set(key, known);
  return known;
}

/** Ajv nests the code for each property or alternative inside that for the last, so some 2,000 overflow the stack. */
function compileProblem(error: unknown): string {
  return error instanceof RangeError
    ? "it has too many properties or alternatives in one place"
    : clip(messageOf(error), 300);
}

/** Each has a validator of its own, so that no schema can name, or take the id of, another tenant's. */
async function compile({ $schema, ...schema }: JsonObject): Promise<ValidateFunction> {
  const [{ Ajv }, { Ajv2020 }, { RE2JS }] = await Promise.all([
    import("ajv"),
    import("ajv/dist/2020.js"),
    import("re2js"),
  ]);
  // Matching is linear. A pattern that needs backtracking, such as a lookahead, is left to the tool.
  const regExp = (pattern: string) => {
    try {
      const linear = RE2JS.compile(RE2JS.translateRegExp(pattern));
      return { test: (text: string) => linear.matcher(text).find(), toString: () => pattern };
    } catch {
      return { test: () => true, toString: () => pattern };
    }
  };
  const options: Options = {
    strict: false,
    logger: false,
    meta: false,
    validateSchema: false,
    validateFormats: false,
    ownProperties: true,
    // A definition is compiled once, however often it is used, and the optimiser is far from linear.
    inlineRefs: false,
    code: { optimize: false, regExp: Object.assign(regExp, { code: "re2" }) },
  };
  const ajv = typeof $schema === "string" && $schema.includes("/draft-0") ? new Ajv(options) : new Ajv2020(options);
  // The usual one compares every pair.
  ajv.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    error: { message: "must not hold an item twice" },
    errors: false,
    validate: (wanted: unknown, items: unknown[]) => !wanted || new Set(items.map(canonical)).size === items.length,
  });
  const validate = ajv.compile({ ...schema, $async: false });
  if (/"\$(ref|dynamicRef|recursiveRef)"/.test(JSON.stringify(schema))) withReferences.add(validate);
  return validate;
}

function canonical(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) =>
    isJsonObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}
