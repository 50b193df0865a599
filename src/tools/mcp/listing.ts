import { hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { schemaProblem } from "../../policy/schema.ts";
import { describeProblem, messageOf } from "../../protocol/errors.ts";
import { isJsonObject, type JsonObject, parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { ListedTool } from "../../protocol/remote-tools.ts";
import { TextGate } from "../../protocol/text.ts";
import type { ThreadState } from "../../session/state.ts";
import { excerpt } from "../outward.ts";
import type { Aside } from "../source.ts";
import { headerProblem } from "./header-arguments.ts";
import { adaptSchema, grammarProblem } from "./schema.ts";

/** From what a server calls its tools to what the log holds. Each is judged alone, so a bad one costs only itself. */

export interface Listing {
  readonly server: string;
  /** In the order of their names, whatever the server's was. Absent if it could not be asked. */
  readonly tools?: ListedTool[];
  readonly warnings: Aside[];
}

const hint = z.boolean().optional().catch(undefined);
const words = z.string().optional().catch(undefined);

const offer = z.object({
  name: z.string().min(1).max(128),
  title: words,
  description: words,
  inputSchema: z.custom<JsonObject>(isJsonObject, "must be an object").nullish(),
  annotations: z.object({ readOnlyHint: hint, idempotentHint: hint, openWorldHint: hint }).catch({}),
  execution: z.object({ taskSupport: words }).catch({}),
});

/** `sendsHeaders` is for a connection on which arguments go in headers too. */
export async function listingOf(
  server: string,
  offers: readonly unknown[],
  { sendsHeaders = false } = {},
): Promise<Listing> {
  const nameOf = (given: unknown) => (isJsonObject(given) && typeof given.name === "string" ? given.name : "");
  const named = Map.groupBy(offers, nameOf);
  const tools: ListedTool[] = [];
  const withheld: string[] = [];
  const adapted: string[] = [];
  let chars = 0;
  for (const [index, name] of [...named.keys()].sort().entries()) {
    if (index >= limits.mcpToolsMax || chars > limits.mcpListCharsMax) {
      withheld.unshift(`the last ${named.size - index}, as the list is too long`);
      break;
    }
    const label = JSON.stringify(excerpt(name, 128));
    try {
      const [given, ...twins] = named.get(name) ?? [];
      if (name && twins.some((twin) => !isDeepStrictEqual(twin, given))) throw new Error("two tools have this name");
      const { tool, dropped } = await toolOf(server, given, sendsHeaders);
      tools.push(tool);
      chars += JSON.stringify(tool).length;
      if (dropped.length > 0) adapted.push(`${label} (${dropped.join(", ")})`);
    } catch (error) {
      withheld.push(`${label} (${messageOf(error)})`);
    }
    // Compiling a thousand schemas in one go would hold up every other session.
    await setImmediate();
  }
  const warning = (cause: string, what: string, names: string[]): Aside[] => {
    const message = excerpt(`These tools of the MCP server ${server} ${what}: ${names.join("; ")}.`);
    return names.length > 0 ? [{ type: "session.warned", warning: { type: "unknown_error", cause, message } }] : [];
  };
  return {
    server,
    tools,
    warnings: [
      ...warning("mcp_tools_withheld", "are withheld", withheld),
      ...warning("mcp_tools_adapted", "are offered without keywords that some providers refuse", adapted),
    ],
  };
}

const wellFormed = new TextGate([]);

/** Throws if it cannot be offered. */
async function toolOf(
  server: string,
  given: unknown,
  sendsHeaders: boolean,
): Promise<{ tool: ListedTool; dropped: readonly string[] }> {
  const { data, error } = offer.safeParse(given);
  if (error) throw new Error(describeProblem(error, "the tool"));
  const { name, title, description, inputSchema, annotations, execution } = data;
  if (execution.taskSupport === "required") throw new Error("it runs only as a task, which Drover does not support");
  const original = bounded(inputSchema ?? {});
  const { schema, dropped } = adaptSchema(original);
  const problem =
    (sendsHeaders ? headerProblem(original) : undefined) ??
    (await grammarProblem(bounded(schema))) ??
    (await schemaProblem(schema));
  if (problem) throw new Error(`its schema cannot be used: ${problem}`);

  const { readOnlyHint: read_only, idempotentHint: idempotent, openWorldHint: open_world } = annotations;
  const hints = Object.entries({ read_only, idempotent, open_world }).filter(([, value]) => value !== undefined);
  const tool = {
    name: toolNameOf(server, name),
    remote_name: name,
    description: excerpt(description || title || name, limits.mcpDescriptionCharsMax),
    input_schema: schema,
    ...(hints.length > 0 && { hints: Object.fromEntries(hints) }),
  };
  return { tool: wellFormed.clean(tool), dropped };
}

function bounded(schema: JsonObject): JsonObject {
  const text = JSON.stringify(schema);
  if (text.length > limits.mcpSchemaCharsMax) throw new Error("its schema is too large");
  return parseBoundedJson(text) as JsonObject;
}

const nameCharsMax = 64;

/**
 * Depends on the two names alone. The plain form is used only where it can be read back in one way, and the other
 * begins differently, so no server can choose a name that takes the place of another server's tool.
 */
function toolNameOf(server: string, tool: string): string {
  const plain = `mcp__${server}__${tool}`;
  if (/^[\w-]+$/.test(plain) && !/__|_$/.test(server) && plain.length <= nameCharsMax) return plain;
  const digest = hash("sha256", JSON.stringify([server, tool])).slice(0, 12);
  return `mcp_${digest}_${server.slice(0, 12)}__${tool}`.replace(/[^\w-]/g, "_").slice(0, nameCharsMax);
}

export function failed(
  server: string,
  reason: string,
  type: `mcp_${"connection" | "authentication"}_failed_error` = "mcp_connection_failed_error",
): Listing {
  const message = `The MCP server ${server} failed: ${reason}`;
  const warning = { type, mcp_server_name: server, message, cause: type.replace(/_error$/, "") };
  return { server, warnings: [{ type: "session.warned", warning }] };
}

/** Those of the lists that the log does not already hold. */
export function changedLists({ lists }: ThreadState, listings: readonly Listing[]): Record<string, ListedTool[]> {
  return Object.fromEntries(
    listings.flatMap(({ server, tools }) =>
      tools && !isDeepStrictEqual(lists[server], tools) ? [[server, tools]] : [],
    ),
  );
}

/** What a call logs of the listings that it came by. */
export function asidesOf(state: ThreadState, listings: readonly Listing[]): Aside[] {
  const lists = changedLists(state, listings);
  const warnings = listings.flatMap((listing) => listing.warnings);
  return Object.keys(lists).length > 0 ? [...warnings, { type: "tools.listed", lists }] : warnings;
}
