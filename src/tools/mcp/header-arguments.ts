import { isJsonObject, type JsonObject } from "../../protocol/json.ts";
import { subschemasOf } from "./schema.ts";

/** Since 2026-07-28 a schema can ask for an argument in a header too. Over HTTP, a tool that asks wrongly is not to be used. */

const keyword = "x-mcp-header";
const headerName = /^[\w!#$%&'*+.^`|~-]+$/;
const headerTypes: unknown[] = ["string", "integer", "boolean"];

export function headerProblem(schema: JsonObject): string | undefined {
  const names = new Set<string>();
  for (const { [keyword]: name, type } of argumentsOf(schema).filter((each) => keyword in each)) {
    if (typeof name !== "string" || !headerName.test(name)) return `an ${keyword} is no header's name`;
    if (!headerTypes.includes(type)) return `an ${keyword} is on an argument that is no string, integer or boolean`;
    if (names.has(name.toLowerCase())) return `two arguments have the same ${keyword}`;
    names.add(name.toLowerCase());
  }
  return countIn(schema) > names.size ? `an ${keyword} is not reached through properties alone` : undefined;
}

/** At any depth, but not in a list, an alternative or a definition. */
function argumentsOf({ properties }: JsonObject): JsonObject[] {
  const own = isJsonObject(properties) ? Object.values(properties).filter(isJsonObject) : [];
  return [...own, ...own.flatMap(argumentsOf)];
}

function countIn(schema: JsonObject): number {
  return subschemasOf(schema).reduce((count, each) => count + countIn(each), Number(keyword in schema));
}
