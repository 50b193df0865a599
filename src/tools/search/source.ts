import { errorResult, textResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import { remoteToolInputs } from "../../protocol/remote-tools.ts";
import { clip } from "../../protocol/text.ts";
import { marksFrom, withMarks } from "../../protocol/trust.ts";
import { interruptedReason } from "../../session/calls.ts";
import type { ThreadState } from "../../session/state.ts";
import { usableTools } from "../../session/tools/offered.ts";
import { isSearchable, unlistedServers } from "../../session/tools/search.ts";
import type { Tool } from "../../session/tools/tool.ts";
import { asidesOf, changedLists } from "../mcp/listing.ts";
import { forHand, listingsIn, repliesIn } from "../mcp/stdio.ts";
import type { Aside, CallEnd, StartedCall, ToolSource } from "../source.ts";
import { rank } from "./rank.ts";

/** `tool_search`. While a stdio server is not listed, it is also a call of the sandbox, which asks that server. */
export function toolSearch(sandbox: ToolSource): ToolSource {
  const listingOf = (started: StartedCall) => {
    const servers = unlistedServers(started.state);
    return servers.length > 0 && started.journal ? forHand(started, { servers }) : undefined;
  };
  return {
    async prepare(call, context) {
      if (unlistedServers(context.state).length === 0) return { journal: null };
      const prepared = await sandbox.prepare(call, context);
      // The other tools can be found without a hand.
      return "journal" in prepared ? prepared : { journal: null };
    },
    async execute(started) {
      const listing = listingOf(started);
      const end = listing ? await sandbox.execute(listing) : { content: [], is_error: false };
      return "held" in end ? end : search(started, end);
    },
    async cancel(started) {
      const listing = listingOf(started);
      return { ...(listing && (await sandbox.cancel(listing))), ...errorResult(interruptedReason) };
    },
  };
}

async function search({ state: before, call }: StartedCall, end: CallEnd): Promise<CallEnd> {
  const { replies, notes } = repliesIn(end);
  const listings = await listingsIn(replies);
  const state = { ...before, lists: { ...before.lists, ...changedLists(before, listings) } };
  const tools = usableTools(state).filter(isSearchable);
  const fitting = rank(tools, remoteToolInputs.tool_search.parse(call.input).query);
  const found = fitting.slice(0, limits.toolsFoundMax);

  const failures = unlistedServers(state).map(({ name }) => {
    const reason = replies.find(({ server }) => server === name)?.failure?.reason ?? "there is no sandbox to run it in";
    return `The server ${name} could not be listed: ${clip(reason, summaryCharsMax * 5)}`;
  });
  const shown = found.length > 0 ? found : tools.slice(0, limits.toolsLoadedMax);
  const report = [
    ...(found.length > 0 ? foundLines(found, fitting.length) : missLines(shown, tools.length)),
    ...failures,
  ];
  const quoted = [...shown.flatMap(({ mcp }) => mcp?.server ?? []), ...replies.map(({ server }) => server)];
  const marks = quoted.flatMap((server) => marksFrom("tool_list", server, state.settings.agent.drover.trusted_sources));
  return {
    ...end,
    content: [...textResult(report.join("\n")).content, ...notes],
    is_error: found.length === 0 && failures.length > 0,
    marks: withMarks(end.marks ?? [], marks),
    asides: [...(end.asides ?? []), ...asidesOf(before, listings), ...loading(state, found)],
  };
}

const summaryCharsMax = 200;

function foundLines(found: readonly Tool[], fitting: number): string[] {
  return [
    "You can now call these tools:",
    ...found.map(({ name, description }) => `- ${name}: ${clip(description.replace(/\s+/g, " "), summaryCharsMax)}`),
    ...(fitting > found.length ? [`${fitting - found.length} more fit less well. Use other words to find those.`] : []),
  ];
}

function missLines(some: readonly Tool[], all: number): string[] {
  const names = some.map(({ name }) => name).join(", ");
  return [`No tool fits those words.${all > 0 ? ` There are ${all}, among them ${names}.` : ""}`];
}

/** A tool that is shown keeps its place, unless the new ones would push it out. */
function loading({ loaded }: ThreadState, found: readonly Tool[]): Aside[] {
  const missingFromLast = (count: number) =>
    found.map(({ name }) => name).filter((name) => !loaded.slice(-count).includes(name));
  if (missingFromLast(limits.toolsLoadedMax).length === 0) return [];
  return [{ type: "tools.loaded", names: missingFromLast(limits.toolsLoadedMax - found.length) }];
}
