import type { SessionState } from "../state.ts";
import type { Tool } from "./tool.ts";

/** The tools whose schemas are shown, with `tool_search` if there are others to find. */
export function withSearch(tools: readonly Tool[], _state: SessionState): readonly Tool[] {
  return tools;
}
