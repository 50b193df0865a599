import type { ResultBlock } from "../../protocol/content.ts";
import { type Fact, isReply } from "../../protocol/entries.ts";
import { requestContent } from "../../protocol/inputs.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolFilter, UrlSources } from "../../protocol/remote-tools.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { partsOf, textOf } from "../../session/context/parts.ts";
import { readLine } from "../../store/sessions/replay.ts";
import type { Store } from "../../store/store.ts";
import type { Situated } from "../parts.ts";

/**
 * Whether one of these sources has shown the model this very address, so that it holds nothing of the model's own.
 * The log is read, since the context forgets. What the user or the web has shown one thread counts for all, so that it can
 * hand an address on. Mail, which a model wrote, never counts, nor do another agent's custom tools, which may echo.
 */
export async function wasShown(
  store: Store,
  { session, state }: Situated,
  sources: UrlSources,
  url: URL,
): Promise<boolean> {
  const calls = new Map<string, ToolCall>();
  for await (const { fact, thread } of readLine(store, session)) {
    if (thread !== state.thread && fact.type === "user.custom_tool_result") continue;
    if (isReply(fact)) for (const part of fact.parts) if (part.type === "tool_call") calls.set(part.id, part);
    if (holds(textOf(partsOf(contentOf(fact, sources, calls))), url)) return true;
  }
  return false;
}

function contentOf(fact: Fact, sources: UrlSources, calls: ReadonlyMap<string, ToolCall>): readonly ResultBlock[] {
  const admits = (filter: ToolFilter | null, callId: string) => {
    if (!filter || !("tools" in filter)) return filter?.type !== "none";
    return filter.tools.some(({ name }) => name === calls.get(callId)?.name) === (filter.type === "only");
  };
  switch (fact.type) {
    case "user.message":
    case "user.define_outcome":
      return sources.user_input?.type === "none" ? [] : requestContent(fact).filter((block) => block.type === "text");
    case "user.custom_tool_result":
      return (admits(sources.client_tool_results, fact.custom_tool_use_id) && fact.content) || [];
    case "tool.finished": {
      // An error may repeat what the model asked for.
      const counts = fact.runner === "web" && !fact.result.is_error;
      return counts && admits(sources.server_tool_results, fact.call_id) ? fact.result.content : [];
    }
    default:
      return [];
  }
}

function holds(text: string, wanted: URL): boolean {
  const page = ({ href }: URL) => href.split("#")[0];
  const isWanted = (candidate: string) => {
    const url = URL.parse(candidate);
    return !!url && page(url) === page(wanted);
  };
  return text
    .matchAll(/https?:\/\/[^\s<>"`\]]+/gi)
    .some(([found]) => found.length <= limits.webUrlCharsMax && readingsOf(found).some(isWanted));
}

/** Prose and Markdown put punctuation right after an address, which may or may not be part of it. */
function readingsOf(found: string): string[] {
  const readings = [found, found.split(")")[0] ?? found];
  for (let end = found.length - 1; end >= found.length - 4 && /[.,;:!?)'*]/.test(found.charAt(end)); end--)
    readings.push(found.slice(0, end));
  return readings;
}
