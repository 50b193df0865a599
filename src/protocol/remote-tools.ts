import { z } from "zod";
import { invalid } from "./errors.ts";
import { limits } from "./limits.ts";
import { inputSchema, ownToolSettings, toolName } from "./rules.ts";
import type { ToolDefinition } from "./tools.ts";

/** Tools that live elsewhere: on MCP servers, behind HTTP endpoints, and on the web. */

export const serverName = z.string().min(1).max(255);
const httpUrl = z.url({ protocol: /^https?$/ }).max(2048);

export const mcpServer = z.strictObject({ type: z.literal("url"), name: serverName, url: httpUrl });
export type McpServer = z.infer<typeof mcpServer>;

const word = z
  .string()
  .max(limits.systemCharsMax)
  .refine((text) => !text.includes("\0"), "must not contain a NUL character");

export const stdioServer = z.strictObject({
  name: serverName,
  command: word.min(1).max(limits.pathCharsMax),
  args: z.array(word).max(limits.ruleItemsMax).optional(),
  /** In a value, `${NAME}` stands for the placeholder of the vault's variable of that name. */
  env: z
    .record(z.string().regex(/^[A-Za-z_]\w{0,255}$/, "must be a variable's name"), word)
    .refine((all) => Object.keys(all).length <= limits.ruleItemsMax, `holds over ${limits.ruleItemsMax}`)
    .optional(),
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
      .refine((all) => Object.keys(all).length <= limits.httpHeadersMax, `holds over ${limits.httpHeadersMax}`)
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
  readonly remote_name: string;
  /** The server's own claims. */
  readonly hints?: { readonly read_only?: boolean; readonly idempotent?: boolean; readonly open_world?: boolean };
}

export const webToolNames = ["web_fetch", "web_search"] as const;
export type WebToolName = (typeof webToolNames)[number];

const host = String.raw`(?![\d.]+(/|$))[a-z\d_-]+(\.[a-z\d_-]+)*`;

function domainLists(pattern: RegExp, message: string) {
  const list = z.array(z.string().max(255).regex(pattern, message)).min(1).max(limits.webDomainsMax).optional();
  return { allowed_domains: list, blocked_domains: list };
}

const allOrNone = z.strictObject({ type: z.enum(["all", "none"]) });
const shorthand = allOrNone.shape.type.transform((type) => ({ type }));

const toolFilter = (name: z.ZodType<string>) =>
  z.union([
    shorthand,
    z.discriminatedUnion("type", [
      allOrNone,
      z.strictObject({
        type: z.enum(["only", "except"]),
        tools: z
          .array(z.strictObject({ type: z.literal("tool_reference"), name }))
          .min(1)
          .max(128)
          .refine((tools) => new Set(tools.map((tool) => tool.name)).size === tools.length, "names a tool twice"),
      }),
    ]),
  ]);

const urlSources = z
  .strictObject({
    user_input: z.union([shorthand, allOrNone]).nullable().default(null),
    client_tool_results: toolFilter(toolName).nullable().default(null),
    server_tool_results: toolFilter(z.enum(webToolNames)).nullable().default(null),
  })
  .refine((sources) => Object.values(sources).some((source) => source?.type !== "none"), "must leave one source");

const userLocation = z.strictObject({
  type: z.literal("approximate"),
  city: z.string().max(255).nullish(),
  region: z.string().max(255).nullish(),
  country: z
    .string()
    .regex(/^[A-Z]{2}$/, "must be a country's two capital letters")
    .nullish(),
  timezone: z
    .string()
    .regex(/^[\w+/-]{1,64}$/, "must be a time zone such as Europe/Paris")
    .nullish(),
});

/** What the two take in a toolset's `configs`, besides the settings of any tool. */
export const webFetchParams = {
  ...domainLists(new RegExp(`^${host}$`, "i"), "must be a host's name in ASCII, with no scheme, port or path"),
  max_content_tokens: z.int32().min(1).nullish(),
  url_sources: urlSources.nullish(),
};

export const webSearchParams = {
  ...domainLists(new RegExp(`^${host}(/[!-~]*)?$`, "i"), "must be a host's name in ASCII, with no scheme or port"),
  user_location: userLocation.nullish(),
};

type AllOrNone = { type: "all" } | { type: "none" };
type Named<Type> = { type: Type; tools: { type: "tool_reference"; name: string }[] };
export type ToolFilter = AllOrNone | Named<"only"> | Named<"except">;

export interface UrlSources {
  user_input: AllOrNone | null;
  client_tool_results: ToolFilter | null;
  server_tool_results: ToolFilter | null;
}

export interface DomainLists {
  allowed_domains?: string[];
  blocked_domains?: string[];
}

export type UserLocation = z.infer<typeof userLocation>;
export type WebFetchSettings = DomainLists & { max_content_tokens?: number | null; url_sources: UrlSources | null };
export type WebSearchSettings = DomainLists & { user_location?: UserLocation | null };

/** From those parameters to what is stored. */
export function webSettingsOf(config: { name: WebToolName }): WebFetchSettings | WebSearchSettings {
  const keys = Object.keys(config.name === "web_fetch" ? webFetchParams : webSearchParams);
  const given: WebSearchSettings = Object.fromEntries(Object.entries(config).filter(([key]) => keys.includes(key)));
  if (given.allowed_domains && given.blocked_domains)
    throw invalid(`tools: ${config.name} may have allowed_domains or blocked_domains, but not both`);
  return config.name === "web_fetch" ? { url_sources: null, ...given } : given;
}

export const remoteToolInputs = {
  web_fetch: z.object({ url: z.string().max(limits.webUrlCharsMax).describe("An http or https address.") }),
  web_search: z.object({ query: z.string().min(1).max(1000) }),
  tool_search: z.object({
    query: z.string().max(1000).describe("Words that say what the tool should do, or its name."),
  }),
};

export const remoteToolDescriptions: Record<keyof typeof remoteToolInputs, string> = {
  web_fetch: "Fetch a web page as Markdown, or a text file, an image or a PDF.",
  web_search: "Search the web.",
  tool_search: "Find more tools, and load them so that you can call them.",
};
