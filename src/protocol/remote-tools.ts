import { z } from "zod";
import { limits } from "./limits.ts";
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

export const httpTool = z.strictObject({
  name: toolName,
  description: z.string().max(limits.systemCharsMax),
  input_schema: inputSchema,
  method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]).optional(),
  url: httpUrl,
  ...ownToolSettings,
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
