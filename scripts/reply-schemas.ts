// Turns the type of each route's reply into JSON Schema, for /openapi.json. The types stay the one description of replies.
import assert from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { API, type Symbol as Member, SymbolFlags, type Type, TypeFlags } from "typescript/sync";
import type { Replies, Schema } from "../src/api/openapi/replies.ts";

const dist = join(import.meta.dirname, "..", "dist");
const table = join(dist, "api", "routes.d.ts");

using api = new API();
const { options } = api.parseConfigFile(join(dist, "..", "tsconfig.json"));
const { checker } = api.createProgram([table], options).getProject();

const replies: Replies = { schemas: {}, routes: {} };
const names = new Map<Type, string>();
let route = "";

const alternativesOf = (type: Type) => (type.isUnionType() ? type.getTypes() : [type]);
const isAbsent = ({ flags }: Type) => (flags & (TypeFlags.Undefined | TypeFlags.Never)) !== 0;
const fieldOf = (type: Type, name: string) => checker.getTypeOfPropertyOfType(type, name) ?? assert.fail(name);

function described(schema: Schema, symbol: Member): Schema {
  const description = symbol.getDocumentationComment(checker);
  return description ? { ...schema, description } : schema;
}

/** A type that Drover has given a name is described once, under that name. */
function schemaOf(type: Type): Schema {
  const symbol = type.getAliasSymbol() ?? (type.isClassOrInterface() ? type.getSymbol() : undefined);
  const file = symbol?.declarations[0]?.path;
  if (!symbol || !file?.startsWith(dist) || type.getAliasTypeArguments().length > 0) return shapeOf(type);
  if (!names.has(type)) {
    const { name } = symbol;
    assert(!(name in replies.schemas), `two types in replies are named ${name}, one of them in ${file}`);
    names.set(type, name);
    replies.schemas[name] = {};
    replies.schemas[name] = described(shapeOf(type), symbol);
  }
  return { $ref: `#/components/schemas/${names.get(type)}` };
}

function shapeOf(type: Type): Schema {
  if (type.isUnionType()) return unionOf(type.getOrigin()?.isUnionType() ? (type.getOrigin() ?? type) : type);
  if (type.isLiteralType()) return { type: typeof type.value, const: type.value };
  if (type.flags & (TypeFlags.String | TypeFlags.TemplateLiteral)) return { type: "string" };
  if (type.flags & TypeFlags.Number) return { type: "number" };
  if (type.flags & TypeFlags.Null) return { type: "null" };
  if (type.flags & TypeFlags.NonPrimitive) return { type: "object" };
  if (type.flags & TypeFlags.Unknown) return {};
  if (isAbsent(type)) return { not: {} };
  if (!type.isObjectType() && !type.isIntersectionType())
    throw new Error(`The reply of ${route} holds ${checker.typeToString(type)}. Declare its type, as plain JSON.`);
  if (checker.isArrayLikeType(type))
    return { type: "array", items: schemaOf(type.getNumberIndexType() ?? checker.getNeverType()) };
  return objectOf(type);
}

function unionOf(type: Type): Schema {
  const all = alternativesOf(type).filter((each) => !isAbsent(each));
  const isBoolean = all.filter((each) => each.isBooleanLiteralType()).length === 2;
  const words = all.filter((each) => each.isStringLiteralType());
  const anyOf = [
    ...(isBoolean ? [{ type: "boolean" }] : []),
    ...(words.length > 0 ? [{ type: "string", enum: words.map(({ value }) => value) }] : []),
    ...all.filter((each) => !each.isStringLiteralType() && !(isBoolean && each.isBooleanLiteralType())).map(schemaOf),
  ];
  return anyOf.length > 1 ? { anyOf } : (anyOf[0] ?? { not: {} });
}

/** Further fields are left open, as a later release may add some. */
function objectOf(type: Type): Schema {
  const fields = type
    .getProperties()
    .map((symbol) => ({ symbol, value: checker.getTypeOfSymbol(symbol) }))
    .filter(({ value }) => !isAbsent(value));
  const required = fields.filter(
    ({ symbol, value }) => !(symbol.flags & SymbolFlags.Optional) && !alternativesOf(value).some(isAbsent),
  );
  const others = type.getStringIndexType();
  return {
    type: "object",
    ...(fields.length > 0 && {
      properties: Object.fromEntries(
        fields.map(({ symbol, value }) => [symbol.name, described(schemaOf(value), symbol)]),
      ),
      required: required.map(({ symbol }) => symbol.name),
    }),
    ...(others && { additionalProperties: schemaOf(others) }),
  };
}

const exported = checker.getExportsOfModule(checker.getSymbolOfSourceFile(table) ?? assert.fail(table));
const contracts = exported.find(({ name }) => name === "Contracts") ?? assert.fail("Contracts");
for (const contract of alternativesOf(checker.getDeclaredTypeOfSymbol(contracts))) {
  const wordsOf = (name: string) =>
    alternativesOf(fieldOf(contract, name)).flatMap((each) => (each.isStringLiteralType() ? each.value : []));
  const reply = fieldOf(contract, "reply");
  const isJson = alternativesOf(reply).every((each) => !each.getProperty("arrayBuffer"));
  for (const path of isJson ? wordsOf("path") : []) {
    route = `${wordsOf("method").join()} ${path}`;
    replies.routes[route] = schemaOf(reply);
  }
}
writeFileSync(join(dist, "api", "openapi", "replies.json"), JSON.stringify(replies));
