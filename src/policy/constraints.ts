import { posix } from "node:path";
import { isJsonObject, type JsonObject } from "../protocol/json.ts";
import type { ToolCall } from "../protocol/reply.ts";
import type { Constraint } from "../protocol/rules.ts";
import { guestPaths } from "../protocol/sandbox.ts";
import { clip, matchesAny } from "../protocol/text.ts";
import type { ThreadState } from "../session/state.ts";
import { toolNamed } from "../session/tools/offered.ts";
import type { Tool } from "../session/tools/tool.ts";
import { commandViolation, patternProblem } from "./commands.ts";
import { conditionProblem, evaluate } from "./conditions.ts";

/** Constraints on what a call's arguments mean. Whatever one cannot read with certainty violates it. */

type OnArgument = Exclude<Constraint, { type: "condition" }>;

export interface Violation {
  readonly reason: string;
  /** The constraint itself could not be applied, so nobody is asked: the call is denied. */
  readonly isError?: true;
}

const usualArguments: Record<string, Partial<Record<OnArgument["type"], string>>> = {
  bash: { commands: "command" },
  read: { paths: "file_path" },
  write: { paths: "file_path" },
  edit: { paths: "file_path" },
  glob: { paths: "path" },
  grep: { paths: "path" },
};

function argumentOf(constraint: OnArgument, tool: Tool): string | undefined {
  return constraint.argument ?? (tool.input && usualArguments[tool.name]?.[constraint.type]);
}

/** Why a constraint could never do its work. Given a tool, that includes not fitting it. */
export async function constraintProblem(constraint: Constraint, tool?: Tool): Promise<string | undefined> {
  if (constraint.type === "condition") return conditionProblem(constraint.cel);
  const badPattern = constraint.type === "commands" ? constraint.allowed.map(patternProblem).find(Boolean) : undefined;
  return badPattern ?? (tool && misfit(constraint, tool));
}

/** A misspelt argument would be absent from every call, and so let every call through. */
function misfit(constraint: OnArgument, tool: Tool): string | undefined {
  const argument = argumentOf(constraint, tool);
  if (argument === undefined)
    return `${tool.name} has no usual argument for a ${constraint.type} constraint, so name one`;
  const usual = tool.input && usualArguments[tool.name]?.paths;
  if (constraint.type === "paths" && usual && argument !== usual) return `${tool.name}'s path is its argument ${usual}`;
  let schema: unknown = tool.input_schema;
  for (const [depth, key] of argument.split(".").entries()) {
    while (isJsonObject(schema) && isJsonObject(schema.items)) schema = schema.items;
    const properties = isJsonObject(schema) ? schema.properties : undefined;
    if (!isJsonObject(properties) && depth > 0) return undefined;
    if (!isJsonObject(properties) || !Object.hasOwn(properties, key)) return `${tool.name} has no argument ${argument}`;
    schema = properties[key];
  }
  return undefined;
}

export async function violationOf(
  constraint: Constraint,
  call: { state: ThreadState; tool: Tool; input: JsonObject },
): Promise<Violation | undefined> {
  const { state, tool, input } = call;
  if (constraint.type === "condition") {
    const { agent, owner, purpose = null, metadata } = state.settings;
    const session = { agent_id: agent.id, end_user: owner.end_user, purpose, metadata, ...state.exposure };
    const holds = await evaluate(constraint.cel, { input, tool: tool.name, session });
    if (typeof holds === "string")
      return { reason: `the condition \`${constraint.cel}\` failed: ${holds}`, isError: true };
    return holds ? undefined : { reason: `the condition \`${constraint.cel}\` does not hold` };
  }
  const problem = misfit(constraint, tool);
  if (problem) return { reason: `its constraint cannot be applied: ${problem}`, isError: true };
  const argument = argumentOf(constraint, tool) ?? "";
  const values =
    constraint.type === "paths" && tool.input ? pathsOf(tool.name, input) : valuesAt(input, argument.split("."));
  for (const value of values) {
    const reason = typeof value === "string" ? judge(constraint, value, tool) : "is not text";
    if (reason) return { reason: `${argument}: ${clip(JSON.stringify(value), 200)} ${reason}` };
  }
  return undefined;
}

/** Lists are searched item by item. An argument that is absent has no value. */
function valuesAt(value: unknown, [key, ...rest]: string[]): unknown[] {
  if (Array.isArray(value)) return value.flatMap((item) => valuesAt(item, key === undefined ? [] : [key, ...rest]));
  if (value === undefined || value === null) return [];
  if (key === undefined) return [value];
  return isJsonObject(value) ? valuesAt(value[key], rest) : [{ [key]: value }];
}

/** Where one of the sandbox's file tools would look. A pattern that could expand to `..` or begin with `/` may lead anywhere. */
function pathsOf(name: string, input: JsonObject): unknown[] {
  if (name !== "glob" && name !== "grep") return [input.file_path];
  const plain = String(input.pattern).replace(/\{\w+(,\w+)*\}/g, "x");
  return [input.path ?? ".", ...(name === "glob" && /^\/|\{|\.\.|(^|\/)\.[*?[]/.test(plain) ? ["/"] : [])];
}

/** What the hand must check again, with links resolved. A constraint that only asks is met by an approval. */
export function rootsOf(
  state: ThreadState,
  { name, input, permission }: ToolCall,
): { path: string; roots: string[] }[] | undefined {
  const tool = toolNamed(state, name);
  if (!tool?.input || !tool.rules.constraints) return undefined;
  return tool.rules.constraints.flatMap((constraint) =>
    constraint.type === "paths" && !(permission === "ask" && constraint.otherwise === "ask")
      ? { path: String(pathsOf(name, input)[0]), roots: constraint.roots }
      : [],
  );
}

/** Why a fetch may not go on to this address. The host that it named has been allowed, or approved. */
export function redirectProblem(state: ThreadState, { name, input }: ToolCall, { hostname }: URL): string | undefined {
  const tool = toolNamed(state, name);
  if (!tool || hostname === URL.parse(String(input.url))?.hostname) return undefined;
  const reason = tool.rules.constraints
    ?.map((constraint) => constraint.type === "domains" && judge(constraint, `https://${hostname}`, tool))
    .find(Boolean);
  return reason ? `the redirect to ${hostname} ${reason}` : undefined;
}

function judge(constraint: OnArgument, value: string, { runner, input }: Tool): string | undefined {
  switch (constraint.type) {
    case "commands":
      return commandViolation(value, constraint.allowed);
    case "domains": {
      const allowed = constraint.allowed.map((pattern) => pattern.toLowerCase());
      return hostsIn(value)?.every((host) => matchesAny(allowed, host))
        ? undefined
        : `is not an address at ${allowed.join(", ") || "any allowed domain"}`;
    }
    case "paths": {
      const isOurs = input && (runner === "sandbox" || runner === "worker");
      // Another tool's working directory is not known, nor what it takes for a separator or an escape.
      const isPlain = isOurs || (value.startsWith("/") && !/[\\%\0]/.test(value));
      const path = `${posix.resolve(guestPaths.workspace, value)}/`;
      const isInside = isPlain && constraint.roots.some((root) => path.startsWith(posix.join(root, "/")));
      return isInside ? undefined : `is not a path under ${constraint.roots.join(", ") || "any allowed folder"}`;
    }
  }
}

const plainUrl = /^https?:\/\/([\w.-]+)(?::\d+)?(?:[/?#][^\s\\]*)?$/i;
const plainAddress = /^(?:[\w.+'=-]+@)?([\w.-]+)$/;
const namedAddress = /^[\p{L}\p{N} .'-]*<[\w.+'=-]+@([\w.-]+)>$/u;

/** Of a URL, or of a list of e-mail addresses or hosts. Only the plainest forms count, as parsers differ over the rest. */
function hostsIn(value: string): string[] | undefined {
  const found = value.includes("://")
    ? [plainUrl.exec(value)]
    : value
        .split(/[,;]/)
        .filter((part) => part !== "")
        .map((part) =>
          /[\r\n]/.test(part) ? null : (plainAddress.exec(part.trim()) ?? namedAddress.exec(part.trim())),
        );
  const hosts = found.flatMap((match) => match?.[1]?.toLowerCase() ?? []);
  return hosts.length === found.length ? hosts : undefined;
}
