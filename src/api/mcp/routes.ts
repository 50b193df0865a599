import { route } from "../route.ts";
import { retryAdvice, rpcError } from "./error.ts";

export const mcpPath = "/mcp";

/** JSON-RPC leaves this code to the server. */
const serverError = -32000;

export const mcpRoutes = [
  route({
    method: "POST",
    path: mcpPath,
    summary: "Speak the Model Context Protocol: published agents and sandboxes, as tools",
    body: "raw",
    produces: "text/event-stream",
    refuse: (error, message) => rpcError(error.status, serverError, message, retryAdvice(error)),
    async handle(call): Promise<Response> {
      call.site.admit(call.raw.request.headers, { served: "MCP", used: mcpPath });
      return (await import("./exchange.ts")).exchange(call);
    },
  }),
];
