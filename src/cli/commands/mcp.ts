import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { inTenant, type TenantOptions } from "../options.ts";

export default inTenant(
  command("mcp", {
    summary: "serve published agents and sandboxes to an MCP client, over standard input and output",
    details: "It passes each request on to the server's /mcp, so the key decides which tools there are.",
    examples: ["mcp", "mcp --tenant research"],
  }),
).action(action(mcp));

async function mcp(options: TenantOptions): Promise<void> {
  await using client = connect({ ...options, waitsOnSessions: true });
  await (await import("../mcp-bridge.ts")).bridge(client);
}
