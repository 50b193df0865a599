import { type HttpTool, urlArgument } from "../../protocol/remote-tools.ts";
import type { ToolCall } from "../../protocol/reply.ts";

export interface HttpRequest {
  readonly url: string;
  readonly method: string;
  readonly headers: Headers;
  readonly body?: string;
}

/** The request that a call stands for, or else what is wrong with its arguments. */
export function requestOf(tool: HttpTool, { id, input }: Pick<ToolCall, "id" | "input">): HttpRequest | string {
  const { method = "POST", arguments_in = method === "GET" || method === "DELETE" ? "query" : "body" } = tool;
  const named = new Set(tool.url.matchAll(urlArgument).map(([, name]) => name));
  const rest = Object.entries(input).filter(([name]) => !named.has(name));
  const fill = (template: string) =>
    template.replace(urlArgument, (_, name: string) => encodeURIComponent(textOf(input[name])));

  const [path = ""] = tool.url.split("?");
  const astray = path.split("/").find((segment) => segment.includes("{") && leavesItsPlace(fill(segment)));
  if (astray) return `${astray} must not be empty, nor hold . or .. as a part of a path`;
  const url = new URL(fill(tool.url));

  const headers = new Headers(tool.headers);
  headers.set("idempotency-key", id);
  if (arguments_in === "body") {
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return { url: url.href, method, headers, body: JSON.stringify(Object.fromEntries(rest)) };
  }

  const fixed = rest.find(([name]) => url.searchParams.has(name));
  if (fixed) return `${fixed[0]} is fixed by the tool's address`;
  const pairs = rest.flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => `${encodeURIComponent(name)}=${encodeURIComponent(textOf(item))}`),
  );
  url.search = [url.search, ...pairs].filter(Boolean).join("&");
  return { url: url.href, method, headers };
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

/** Some servers decode a slash before they resolve dots, and some drop what follows a semicolon. */
function leavesItsPlace(segment: string): boolean {
  return segment === "" || segment.split(/%2f|%5c/i).some((piece) => /^(\.|%2e){1,2}($|;|%3b)/i.test(piece));
}
