import { z } from "zod";
import { jsonObject } from "./fields.ts";
import { stdioServer } from "./remote-tools.ts";

/** How the server has a hand talk to the MCP servers in a sandbox: as one call of a tool that no model can name. */
export const stdioTool = "mcp:stdio";

/** Each server is started unless it is running. Without `call`, it is asked for its tools. `trace` is sent as `_meta`. */
export const stdioRequest = z.object({
  servers: z.array(stdioServer),
  call: z
    .object({
      tool: z.string(),
      input: jsonObject,
      timeout_ms: z.int(),
      trace: z.record(z.string(), z.string()).optional(),
    })
    .optional(),
});

export type StdioRequest = z.infer<typeof stdioRequest>;

/** The first block of the result is a JSON list of these, one for each server. What a server said is unchecked. */
export const stdioReply = z.object({
  server: z.string(),
  /** After a call, only if they may have changed. */
  tools: z.array(z.unknown()).optional(),
  result: jsonObject.optional(),
  failure: z.object({ fate: z.enum(["not_run", "answered", "unknown"]), reason: z.string() }).optional(),
});

export type StdioReply = z.infer<typeof stdioReply>;
