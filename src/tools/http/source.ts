import { readBounded, TooLarge } from "../../net/bounded.ts";
import { Unreached } from "../../net/guarded.ts";
import { errorResult, type ResultBlock } from "../../protocol/content.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { blockOf } from "../media.ts";
import { fetchWithBearer, neverLeft, type OutwardParts, outwardSource, transienceOf } from "../outward.ts";
import { holderOf, senderOf } from "../parts.ts";
import { unknownOutcome } from "../remote.ts";
import type { CallEnd, Context, ToolSource } from "../source.ts";
import { type HttpRequest, requestOf } from "./request.ts";

/** The agent's `http_tools`: each call is one request, made by the server. */
export function httpTools(parts: OutwardParts): ToolSource {
  return outwardSource(
    async (started, trail) => {
      const request = requestFor(started, started.call);
      if (typeof request === "string") return errorResult(`The call was not run: ${request}.`);
      const { url, ...init } = request;
      const mandate = { sender: senderOf(started), holder: holderOf(started), trail, audience: url };
      const fetch = fetchWithBearer(parts, { ...mandate, match: "below" });
      return fetch(url, { ...init, signal: started.signal }).then(resultOf, failureOf);
    },
    async (context, call) => {
      const request = requestFor(context, call);
      if (typeof request === "string") return undefined;
      return (await parts.vaults.bearerFor(holderOf(context), request.url, "below"))?.credential_id;
    },
  );
}

function requestFor({ state }: Context, call: ToolCall): HttpRequest | string {
  const tools = state.settings.agent.drover.http_tools?.filter(({ name }) => name === call.name) ?? [];
  const tool = tools.find(({ enabled }) => enabled !== false) ?? tools.at(-1);
  return tool ? requestOf(tool, call) : "the agent no longer has this tool";
}

async function resultOf(response: Response): Promise<CallEnd> {
  const { ok, status, headers } = response;
  let body: Buffer;
  try {
    body = await readBounded(response, limits.httpReplyBytesMax);
  } catch (error) {
    const lost = errorResult(`The call was answered with HTTP ${status}, but its reply is lost: ${causeOf(error)}.`);
    return error instanceof TooLarge ? lost : { ...lost, transient: {} };
  }
  const content: ResultBlock[] = body.length > 0 ? [blockOf(body, headers.get("content-type"))] : [];
  if (!ok || content.length === 0) content.unshift({ type: "text", text: `${statusLine(response)}\n` });
  return { content, is_error: !ok, transient: transienceOf(response) };
}

function statusLine({ status, headers }: Response): string {
  const location = headers.get("location");
  const after = headers.get("retry-after");
  return [
    `HTTP ${status}.`,
    location && `Location: ${location}${status >= 300 && status < 400 ? " (not followed)" : ""}`,
    after && `Retry-After: ${after}`,
    (status === 502 || status === 504) && "A gateway gave this answer, so the outcome of the call is unknown.",
  ]
    .filter(Boolean)
    .join("\n");
}

function failureOf(error: unknown): CallEnd {
  if (!neverLeft(error)) return { ...unknownOutcome(`the connection broke (${causeOf(error)})`), transient: {} };
  const unsent = errorResult(`The call was not run: ${causeOf(error)}.`);
  return error instanceof Unreached ? { ...unsent, transient: {} } : unsent;
}
