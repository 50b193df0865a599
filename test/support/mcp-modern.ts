import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

/** A stdio server that refuses the protocol's older generation. */
serveStdio(
  () => {
    const server = new McpServer({ name: "modern", version: "1" });
    server.registerTool("hello", {}, async () => ({ content: [{ type: "text", text: "Hello." }] }));
    return server;
  },
  { legacy: "reject" },
);
