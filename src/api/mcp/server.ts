import { type CallToolResult, ProtocolError, ProtocolErrorCode, Server } from "@modelcontextprotocol/server";
import { droverVersion } from "../../host/version.ts";
import { ApiError } from "../../protocol/errors.ts";
import { clip } from "../../protocol/text.ts";
import { traceContextIn } from "../../protocol/trace-context.ts";
import { findResource } from "../../store/catalog.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { auditRequest } from "../audit/requests.ts";
import { publicationOf, publishedAgents } from "../invocations/published.ts";
import { toApiError } from "../refusal.ts";
import { noteOn } from "../request-notes.ts";
import type { Call } from "../route.ts";
import { agentTool, invocationTools } from "./agents.ts";
import { retryAdvice } from "./error.ts";
import { sandboxTools } from "./sandboxes.ts";
import type { ServedTool, ToolUse } from "./tool.ts";

type Asking = Call<string, unknown, unknown>;

const ownTools = [...invocationTools, ...sandboxTools];

const isOpenTo = (caller: Caller, { scopes }: ServedTool) => scopes.some((scope) => caller.scopes.includes(scope));

/** An agent that the key may not know of is no tool. */
async function findTool({ store, tenant, scopes, agentIds }: Asking, name: string): Promise<ServedTool | undefined> {
  const own = ownTools.find(({ definition }) => definition.name === name);
  if (own || !scopes.includes("agents:invoke") || agentIds?.includes(name) === false) return own;
  const agent = await findResource(store, "agents", tenant, name);
  return agent && publicationOf(agent) && agentTool(agent);
}

/** The server for one request. `cancellation` gives the signal that a client withdraws one of its calls with. */
export function serverFor(
  call: Asking,
  cancellation: (id: string | number, closed: AbortSignal) => AbortSignal,
): Server {
  const server = new Server({ name: "drover", version: droverVersion() }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", async () => {
    const tools = [...(await publishedAgents(call.store, call)).map(agentTool), ...ownTools];
    return { tools: tools.filter((tool) => isOpenTo(call, tool)).map(({ definition }) => definition) };
  });
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
    const cancelled = cancellation(mcpReq.id, mcpReq.signal);
    const tool = await findTool(call, params.name);
    if (!tool) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${clip(params.name, 128)}.`);
    const progressToken = params._meta?.progressToken;
    let steps = 0;
    const progress =
      progressToken === undefined
        ? undefined
        : (message: string) => {
            const news = { progressToken, progress: ++steps, message };
            // The client may have left.
            mcpReq.notify({ method: "notifications/progress", params: news }).catch(() => {});
          };
    const trace = call.gate.clean(traceContextIn(params._meta)) ?? call.trace;
    return audited({ ...call, trace, cancelled, progress, meta: params._meta }, tool, params.arguments ?? {});
  });
  return server;
}

/** A call goes into the audit trail as a request to a route would. */
async function audited(use: ToolUse, tool: ServedTool, input: Record<string, unknown>): Promise<CallToolResult> {
  const { tenant, actor, gate, report } = use;
  const { name, annotations } = tool.definition;
  async function audit(status: number, id?: unknown): Promise<void> {
    if (annotations?.readOnlyHint && status !== 403) return;
    const ids = { name, session: input.session_id, invocation: input.invocation_id, id };
    const params = Object.fromEntries(
      Object.entries(ids).map(([key, value]) => [key, typeof value === "string" ? value : ""]),
    );
    const path = `/mcp ${ownTools.includes(tool) ? name : ":agent"}`;
    await auditRequest(use, { tenant, actor, method: "POST", path, params, status, now: Date.now() }).catch(report);
  }
  try {
    if (!isOpenTo(use, tool)) throw new ApiError(403, `The tool ${name} needs the scope ${tool.scopes[0]}.`);
    // Any other call may wait, and is answered on a stream.
    if (name !== "cancel_invocation") use.admission.streams.admit(use, use.raw.response);
    const result = await tool.run(use, input);
    await audit(200, (result.structuredContent as { session_id?: string } | undefined)?.session_id);
    return result;
  } catch (error) {
    if (!(error instanceof ApiError)) report(error);
    const refusal = toApiError(error);
    noteOn(use.raw.response, { refusal });
    await audit(refusal.status);
    // The reply's headers have gone by now.
    const advice = retryAdvice(refusal);
    const _meta = advice && { "drover/refusal": advice };
    return { content: [{ type: "text", text: gate.clean(refusal.message) }], isError: true, _meta };
  }
}
