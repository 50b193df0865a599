import { isDeepStrictEqual } from "node:util";
import type { Ajv2020 } from "ajv/dist/2020.js";
import { isJsonObject, type JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";

/** Makes a server's input schema one that every provider takes. The server still holds a call to its own. */

export interface Adapted {
  readonly schema: JsonObject;
  /** What it no longer says. */
  readonly dropped: readonly string[];
}

/** What some provider refuses at the top of a schema. */
const refusedAtTop = ["oneOf", "anyOf", "allOf", "not", "enum", "const", "if", "then", "else"];
const propertyName = /^[\w.-]{1,64}$/;

/** Throws if there is no such schema. */
export function adaptSchema(given: JsonObject): Adapted {
  const top = resolved(given, given);
  if (![top.type ?? "object"].flat().includes("object")) throw new Error("its input is not an object");
  const dropped = refusedAtTop.filter((keyword) => keyword in top);
  const { properties, required } = fieldsOf(top, given);
  const odd = Object.keys(properties).find((name) => !propertyName.test(name));
  if (odd !== undefined) throw new Error(`some providers refuse an argument named ${JSON.stringify(odd.slice(0, 80))}`);

  // Without its branches, a ban on other properties could forbid what one of them allowed.
  const gone = [
    "required",
    ...dropped,
    ...(dropped.length > 0 ? ["additionalProperties", "unevaluatedProperties"] : []),
  ];
  const kept = Object.fromEntries(Object.entries(top).filter(([keyword]) => !gone.includes(keyword)));
  const schema = { ...kept, type: "object", properties, ...(required.length > 0 && { required }) };
  return { schema: portable(schema) as JsonObject, dropped };
}

let judge: Promise<Ajv2020> | undefined;

/** Where a schema breaks the rules of JSON Schema itself. Anthropic refuses a whole request for one that does. */
export async function grammarProblem(schema: JsonObject): Promise<string | undefined> {
  judge ??= import("ajv/dist/2020.js").then(({ Ajv2020 }) => new Ajv2020({ logger: false, validateFormats: false }));
  const ajv = await judge;
  return ajv.validateSchema({ ...schema, $schema: undefined }) === true
    ? undefined
    : ajv.errorsText(ajv.errors?.slice(0, 1), { dataVar: "" });
}

/** With what its `$ref` points to in place of that, if that is one of the root's definitions. */
function resolved({ $ref, ...schema }: JsonObject, root: JsonObject): JsonObject {
  if ($ref === undefined) return schema;
  const [, group = "", name = ""] =
    /^#\/(\$defs|definitions)\/([^/]+)$/.exec(typeof $ref === "string" ? $ref : "") ?? [];
  const target = isJsonObject(root[group]) ? root[group][name] : undefined;
  if (!isJsonObject(target) || "$ref" in target)
    throw new Error("its schema refers to something that it does not define");
  return { ...target, ...schema };
}

interface Fields {
  readonly properties: JsonObject;
  readonly required: string[];
}

/** Every property that some branch has, and those that are required whichever is taken. */
function fieldsOf(schema: JsonObject, root: JsonObject, read = { branches: 0 }): Fields {
  // References let a small schema have any number of them.
  if (read.branches++ > limits.mcpSchemaBranchesMax) throw new Error("its schema has too many alternatives");
  const branches = (keyword: string) =>
    listOf(schema[keyword])
      .filter(isJsonObject)
      .map((branch) => fieldsOf(resolved(branch, root), root, read));
  const [each, either] = [branches("allOf"), [...branches("oneOf"), ...branches("anyOf")]];
  const [first = new Set(), ...others] = either.map(({ required }) => new Set(required));
  const always = others.reduce((shared, other) => shared.intersection(other), first);
  const required = [...listOf(schema.required), ...each.flatMap((branch) => branch.required), ...always];

  const offered = [...each, ...either].flatMap(({ properties }) => Object.entries(properties));
  const merged = [...Map.groupBy(offered, ([name]) => name)].map(([name, entries]) => {
    const forms = entries.map(([, form]) => form);
    return [name, forms.every((form) => isDeepStrictEqual(form, forms[0])) ? forms[0] : { anyOf: forms }] as const;
  });
  return {
    properties: { ...Object.fromEntries(merged), ...(isJsonObject(schema.properties) && schema.properties) },
    required: [...new Set(required.filter((name) => typeof name === "string"))],
  };
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

const holdsData = new Set(["const", "default", "enum", "examples"]);
const holdsNames = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);

/** Those directly inside it. */
export function subschemasOf(schema: JsonObject): JsonObject[] {
  const held = Object.entries(schema).flatMap(([keyword, value]) => {
    if (holdsData.has(keyword)) return [];
    return holdsNames.has(keyword) && isJsonObject(value) ? Object.values(value) : value;
  });
  return held.filter(isJsonObject);
}

/**
 * OpenAI refuses an array that does not say what it holds, and Anthropic a tuple in the older drafts' spelling. Ajv refuses
 * `id`, and OpenAPI's `nullable` with no type beside it, though to JSON Schema they mean nothing.
 */
function portable(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(portable);
  if (!isJsonObject(schema)) return schema;
  const isIdle = ([keyword, value]: [string, unknown]) =>
    keyword === "id" ? typeof value === "string" : keyword === "nullable" && typeof value === "boolean" && !schema.type;
  const inner = mapped(
    Object.fromEntries(Object.entries(schema).filter((entry) => !isIdle(entry))),
    (value, keyword) => {
      if (holdsData.has(keyword)) return value;
      return holdsNames.has(keyword) && isJsonObject(value) ? mapped(value, portable) : portable(value);
    },
  );
  if (Array.isArray(inner.items)) return { ...inner, items: {}, prefixItems: inner.items };
  return [schema.type].flat().includes("array") ? { ...inner, items: inner.items ?? {} } : inner;
}

function mapped(object: JsonObject, change: (value: unknown, key: string) => unknown): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
