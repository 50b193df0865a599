import { z } from "zod";
import { errorResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import { type StdioReply, type StdioRequest, stdioReply, stdioTool } from "../../protocol/stdio.ts";
import { toolNamed } from "../../session/tools/offered.ts";
import { excerpt } from "../outward.ts";
import { unknownOutcome } from "../remote.ts";
import type { CallEnd, StartedCall, ToolSource } from "../source.ts";
import { resultOf } from "./content.ts";
import { asidesOf, failed, type Listing, listingOf } from "./listing.ts";

/** The agent's `stdio_servers`. To the sandbox's source each call is one like any other, and gets all that those get. */
export function stdioServers(sandbox: ToolSource): ToolSource {
  return {
    prepare: (call, context) => sandbox.prepare(call, context),
    async execute(started) {
      const end = await sandbox.execute(forHand(started, requestOf(started)));
      return "held" in end ? end : ended(started, end);
    },
    cancel: async (started) => ended(started, await sandbox.cancel(forHand(started, requestOf(started)))),
  };
}

function requestOf({ state, trace, call: { name, mcp, input } }: StartedCall): StdioRequest {
  const servers = state.settings.agent.drover.stdio_servers?.filter((server) => server.name === mcp?.server) ?? [];
  const timeout_ms = toolNamed(state, name)?.rules.timeout_ms ?? limits.remoteCallMs;
  return { servers, call: { tool: mcp?.tool ?? name, input, timeout_ms, trace } };
}

export function forHand(started: StartedCall, input: StdioRequest): StartedCall {
  return { ...started, call: { ...started.call, name: stdioTool, input } };
}

/** What each server said. There is nothing if the sandbox itself failed, and then all the content is its own. */
export function repliesIn({ content, is_error }: CallEnd): { replies: StdioReply[]; notes: CallEnd["content"] } {
  const [first, ...notes] = content;
  if (is_error || first?.type !== "text") return { replies: [], notes: content };
  return { replies: z.array(stdioReply).parse(JSON.parse(first.text)), notes };
}

export async function listingsIn(replies: readonly StdioReply[]): Promise<Listing[]> {
  const listings = replies.map(async ({ server, tools, failure }) => {
    if (tools) return listingOf(server, tools);
    return failure && failure.fate !== "answered" ? failed(server, excerpt(failure.reason)) : [];
  });
  return (await Promise.all(listings)).flat();
}

async function ended({ state }: StartedCall, end: CallEnd): Promise<CallEnd> {
  const { replies, notes } = repliesIn(end);
  const [reply] = replies;
  if (!reply) return end;
  const { content, is_error } = outcomeOf(reply);
  const asides = [...(end.asides ?? []), ...asidesOf(state, await listingsIn(replies))];
  return { ...end, content: [...content, ...notes], is_error, asides };
}

function outcomeOf({ result = {}, failure }: StdioReply): CallEnd {
  if (!failure) return resultOf(result);
  const reason = excerpt(failure.reason);
  switch (failure.fate) {
    case "answered":
      return errorResult(`The server answered with an error: ${reason}`);
    case "not_run":
      return errorResult(`The call was not run, as its server failed: ${reason}.`);
    case "unknown":
      return unknownOutcome(`its server failed (${reason}), and starts anew at the next call`);
  }
}
