import { type A2aVersion, a2aVersions } from "../../protocol/a2a/wire.ts";
import { ApiError } from "../../protocol/errors.ts";
import { clip } from "../../protocol/text.ts";
import { eventStream, whileOpen } from "../event-stream.ts";
import { requirePublished } from "../invocations/published.ts";
import { readJson } from "../request.ts";
import type { Call } from "../route.ts";
import type { AgentCall } from "./call.ts";
import { agentUrlOf } from "./cards.ts";
import { A2aError } from "./errors.ts";
import type { Outcome } from "./methods.ts";
import type { StreamedEvent } from "./tasks.ts";

/** What the two bindings share of HTTP. */

export type Entering = Call<"/a2a/:agent", unknown, unknown>;

function versionAsked({ headers, url }: Request): string | undefined {
  return headers.get("a2a-version") || new URL(url).searchParams.get("A2A-Version") || undefined;
}

/** A request that names no version is of 0.3. A patch number does not count. */
export function requireVersion(request: Request, spoken: readonly A2aVersion[] = a2aVersions): A2aVersion {
  const asked = versionAsked(request) ?? "0.3";
  const version = spoken.find((each) => each === asked.replace(/^(\d+\.\d+)\.\d+$/, "$1"));
  if (version) return version;
  const message = `A2A ${clip(asked, 20)} is not spoken here. Send the header A2A-Version: ${spoken.join(" or ")}.`;
  throw new A2aError("VERSION_NOT_SUPPORTED", message);
}

export async function enter(call: Entering): Promise<Omit<AgentCall, "version">> {
  const agent = await requirePublished(call.store, call, call.params.agent);
  const agentUrl = agentUrlOf(call.site, call.raw.request, agent.id);
  return { ...call, agent, agentUrl, signal: whileOpen(call) };
}

export async function readBody({ raw: { request }, gate }: Pick<Entering, "raw" | "gate">): Promise<unknown> {
  const type = request.headers.get("content-type") ?? "application/json";
  if (!/^application\/(a2a\+)?json\s*(;|$)/i.test(type))
    throw new A2aError("CONTENT_TYPE_NOT_SUPPORTED", `Send application/json, and not ${clip(type, 100)}.`);
  try {
    return gate.clean(await readJson(request));
  } catch (error) {
    throw error instanceof ApiError && error.status === 400 ? new A2aError("PARSE_ERROR", error.message) : error;
  }
}

/** Answers with JSON or with a stream, each in the binding's own envelope. */
export async function answer(
  call: AgentCall,
  outcome: Outcome,
  wrap: { reply(result: object | null): unknown; event(streamed: StreamedEvent): unknown },
): Promise<Response> {
  if (!isStream(outcome)) return Response.json(wrap.reply(outcome));
  return eventStream(call, {}, async (write) => {
    for await (const streamed of outcome) await write(`data: ${JSON.stringify(wrap.event(streamed))}\n\n`);
  });
}

function isStream(outcome: Outcome): outcome is AsyncGenerator<StreamedEvent> {
  return outcome !== null && Symbol.asyncIterator in outcome;
}
