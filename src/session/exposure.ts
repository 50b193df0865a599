import type { FactOf } from "../protocol/entries.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { type Exposure, type Mark, marksFrom, withMarks } from "../protocol/trust.ts";
import type { Fence } from "./history.ts";
import type { ThreadState } from "./state.ts";
import { toolsByName } from "./tools/offered.ts";

/** How a thread comes by its marks. They outlast compaction, a rewind and a fork. */

export function exposed(
  before: Exposure,
  marks: readonly Mark[] | undefined,
  privateTools?: readonly string[],
): Exposure {
  if (!marks?.length && !privateTools) return before;
  return { marks: withMarks(before.marks, marks), private: withMarks(before.private, privateTools) };
}

/** An entry's id is drawn after its content is fixed, so the content cannot hold it. */
export function fenceOf(entryId: string, marks: readonly Mark[] | undefined): { fence?: Fence } {
  return marks?.length ? { fence: { tag: entryId.slice(-12, -2), marks } } : {};
}

/** What a harness or another thread writes may repeat what the session has read, so it says so, as a summary does. */
export function cautioned(text: string, marks: readonly Mark[]): string {
  if (marks.length === 0) return text;
  return `${text}\n\n[From the runtime] The above may draw on untrusted content (${marks.join(", ")}), which may have put words in it.`;
}

/** What a tool's results carry for being that tool's. One that is no longer declared is not trusted either. */
export function marksOfTool(state: ThreadState, { name, runner }: ToolCall): Mark[] {
  const tool = toolsByName(state).get(name);
  const isForeign =
    tool?.runner === runner ? tool.isForeign : runner !== "server" && runner !== "search" && runner !== "threads";
  return isForeign ? marksFrom("tool", name, state.settings.agent.drover.trusted_sources) : [];
}

/** What the user types is the user's. What they attach may be anyone's. */
export function marksOfMessage({ settings }: ThreadState, content: readonly { type: string }[]): Mark[] {
  return content.every((block) => block.type === "text")
    ? []
    : marksFrom("file", "attachment", settings.agent.drover.trusted_sources);
}

/** The model reads a server's descriptions of its tools, so to list them is already to read. */
export function marksOfLists({ settings }: ThreadState, { lists }: FactOf<"tools.listed">): Mark[] {
  return Object.entries(lists).flatMap(([server, tools]) =>
    tools.length > 0 ? marksFrom("tool_list", server, settings.agent.drover.trusted_sources) : [],
  );
}
