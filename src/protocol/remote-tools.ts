import { z } from "zod";
import { limits } from "./limits.ts";
import { sourcesLimits } from "./limits-sources.ts";
import { inputSchema, ownToolSettings, toolName } from "./rules.ts";
import type { ToolDefinition } from "./tools.ts";

/** Tools that live elsewhere: on MCP servers, behind HTTP endpoints, and on the web. */

export const serverName = z.string().min(1).max(255);
const httpUrl = z.url({ protocol: /^https?$/ }).max(2048);

export const mcpServer = z.strictObject({ type: z.literal("url"), name: serverName, url: httpUrl });
export type McpServer = z.infer<typeof mcpServer>;

export const stdioServer = z.strictObject({
  name: serverName,
  command: z.string().min(1).max(limits.pathCharsMax),
  args: z.array(z.string()).optional(),
  env: z.record(z.string(), z.string()).optional(),
});
export type StdioServer = z.infer<typeof stdioServer>;

/** Where an argument stands in an HTTP tool's address. */
export const urlArgument = /\{([\w.-]+)\}/g;

const urlTemplate = httpUrl
  .regex(/^https?:\/\/[^/?#{}@\\]+([/?]|$)/i, "must have a fixed host, and no user name or password")
  .refine(
    (url) => !/[{}#\\\s]/.test(url.replace(urlArgument, "")),
    "must hold no #, \\ or space, and braces only as {argument}",
  );

const headerName = z
  .string()
  .regex(/^[\w-]{1,128}$/, "must be a header's name")
  .refine((name) => !/^((proxy-)?authorization|cookie)$/i.test(name), "is a secret, which belongs in a vault")
  .refine(
    (name) =>
      !/^(host|connection|keep-alive|upgrade|expect|content-length|transfer-encoding|idempotency-key|drover-agent)$/i.test(
        name,
      ),
    "is set by Drover",
  );

export const httpTool = z
  .strictObject({
    name: toolName,
    description: z.string().max(limits.systemCharsMax),
    input_schema: inputSchema,
    method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]).optional(),
    url: urlTemplate,
    headers: z
      .record(headerName, z.string().regex(/^[ -~]{0,4096}$/, "must be at most 4096 printable ASCII characters"))
      .refine(
        (all) => Object.keys(all).length <= sourcesLimits.httpHeadersMax,
        `holds over ${sourcesLimits.httpHeadersMax}`,
      )
      .optional(),
    /** Where the arguments go that the address does not name. */
    arguments_in: z.enum(["query", "body"]).optional(),
    ...ownToolSettings,
  })
  .superRefine(({ url, input_schema, method, arguments_in }, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
    if (method === "GET" && arguments_in === "body") refuse("arguments_in", "must be query, as a GET has no body");
    for (const [, name = ""] of url.matchAll(urlArgument))
      if (!input_schema.required?.includes(name)) refuse("url", `names {${name}}, which input_schema does not require`);
  });
export type HttpTool = z.infer<typeof httpTool>;

/** A tool of an MCP server. `name` is ours: legal, unique and stable. */
export interface ListedTool extends ToolDefinition {
  readonly remoteName: string;
  /** The server's own claims. */
  readonly hints?: { readonly readOnly?: boolean; readonly idempotent?: boolean; readonly openWorld?: boolean };
}

export const webToolNames = ["web_fetch", "web_search"] as const;
export type WebToolName = (typeof webToolNames)[number];

/** What the two take in a toolset's `configs`, besides the settings of any tool. */
export const webFetchParams = {};
export const webSearchParams = {};

export type WebFetchSettings = { url_sources: null };
export type WebSearchSettings = object;

/** From those parameters to what is stored. */
export function webSettingsOf(config: { name: WebToolName }): WebFetchSettings | WebSearchSettings {
  return config.name === "web_fetch" ? { url_sources: null } : {};
}

export const remoteToolInputs = {
  web_fetch: z.object({ url: z.string().describe("An http or https address.") }),
  web_search: z.object({ query: z.string().min(1) }),
  tool_search: z.object({ query: z.string().describe("Words that say what the tool should do.") }),
};

export const remoteToolDescriptions: Record<keyof typeof remoteToolInputs, string> = {
  web_fetch: "Fetch a web page or file, as text.",
  web_search: "Search the web.",
  tool_search: "Find more tools, and load them so that you can call them.",
};
